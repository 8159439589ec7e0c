"""What an explanation is made of. Each `summary` is one plain sentence; the fields beside it are its facts."""

from typing import Any, Literal

from msgspec import Struct

from agentmesh.routing.events import Action
from agentmesh.routing.history import StepReport
from agentmesh.routing.state import Status

Cause = Literal[
    "condition_false",
    "condition_error",
    "learning",
    "router",
    "narration",
    "gate",
    "pending",
    "failed",
    "canceled",
    "limit",
    "upstream",
    "no_escalation",
    "send",
    "unreachable",
]


class Edge(Struct, frozen=True):
    """A way that work went."""

    source: str
    target: str
    by: Literal["condition", "narration", "router", "escalation"]
    count: int


class ArrivalReport(Struct):
    """`banked` is the fate of an arrival whose round is still open."""

    agent: str
    step: int
    fate: Literal["banked", "consumed", "stood_in", "superseded", "dropped", "dispatched"]


class RoundReport(Struct, kw_only=True):
    """One lap at a gate."""

    gate: str
    lap: int
    wait_for: str
    status: Literal["waiting", "fired", "gave_way", "escalated", "failed", "canceled"] = "gave_way"
    summary: str = ""
    cause: Literal["held", "timeout", "proceed"] | None = None
    """What fired it."""
    step: int | None = None
    """The step that it started."""
    arrivals: list[ArrivalReport] = []
    pending: tuple[str, ...] = ()
    """Terms on their way: those that it waits for, or that it fired without."""
    skipped: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    due_at: float | None = None
    """When its `wait_for_timeout` passes."""


class EscalationReport(Struct, kw_only=True):
    step: int
    """The manager's step."""
    manager: str
    agent: str
    """The agent whose step failed, or whose gate cannot hold."""
    error: str
    action: Action | None = None
    """What was done. None until the manager has answered."""
    reason: str = ""
    """Why, if the manager asked for something else."""
    summary: str = ""


class Reason(Struct, frozen=True):
    """Why one way into an agent was not taken."""

    cause: Cause
    summary: str
    source: str | None = None
    step: int | None = None
    condition: str = ""
    seen: dict[str, Any] = {}
    rate: float | None = None


class Absence(Struct, kw_only=True):
    """An agent that had no step."""

    agent: str
    cause: Cause
    summary: str
    may_still_run: bool
    reasons: list[Reason]
    upstream: list[str]
    """The agents whose own absence explains it, from the nearest down to the root cause."""


class Explanation(Struct, kw_only=True):
    run_id: str
    mesh: str
    revision: str
    agent: str
    session_id: str
    status: Status
    error: str | None
    started_at: float
    ended_at: float | None
    steps: list[StepReport]
    """In the order made. Each names its `parent`, which makes them a tree of any depth."""
    edges: list[Edge]
    rounds: list[RoundReport]
    escalations: list[EscalationReport]
    not_run: list[Absence]
