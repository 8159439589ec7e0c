"""What can happen to a run. Events go into `advance`, and into the run's log as they are."""

from typing import Any, Literal

from msgspec import Raw, Struct

from agentmesh.calls import Activity, Outcome

Action = Literal["retry", "proceed", "fail"]
_ABSENT = Raw()


class Result(Struct, frozen=True, omit_defaults=True):
    """What a step produced, as JSON text: it is carried many times and read few."""

    output: Raw = _ABSENT
    yields: Raw = _ABSENT
    """Absent when it equals the output."""
    handoffs: dict[str, Raw] = {}
    chunks: tuple[int, ...] = ()
    """In place of the rest, where a large result is stored."""

    @property
    def handed_on(self) -> Raw:
        return self.yields or self.output

    @property
    def size(self) -> int:
        return len(self.output) + len(self.yields) + (sum(map(len, self.handoffs.values())) if self.handoffs else 0)


class Decision(Struct, frozen=True, omit_defaults=True):
    """Why one route was taken or not."""

    agent: str
    verdict: Literal["taken", "false", "error", "skipped"]
    by: Literal["condition", "narration", "router"] = "condition"
    condition: str = ""
    seen: dict[str, Any] = {}
    """The values that the condition read."""
    reason: str = ""
    rate: float | None = None
    """The learned success rate that had the route skipped."""
    immediate: bool = False


class _Event(Struct, frozen=True, omit_defaults=True, tag=str.lower, kw_only=True):
    at: float


class Started(_Event, frozen=True):
    input: Result
    values: Result | None = None
    fingerprint: str = ""
    """Tells a repeated request from another one with the same idempotency key."""


class Finished(_Event, frozen=True):
    """An agent, a narrator or a person answered."""

    step: int
    result: Result
    decisions: tuple[Decision, ...] = ()
    problems: tuple[str, ...] = ()
    """Declared yields that were missing or of the wrong type."""
    action: Action | None = None
    """The manager's answer to an escalation."""
    reason: str = ""
    """Why a router or narrator chose as it did."""
    by: str | None = None
    """The person who answered."""
    began: float | None = None
    attempts: int = 1
    activities: tuple[Activity, ...] = ()


class Failed(_Event, frozen=True):
    """A step failed for good: its retries are spent."""

    step: int
    outcome: Outcome
    error: str
    began: float | None = None
    attempts: int = 0
    activities: tuple[Activity, ...] = ()


class Resumed(_Event, frozen=True):
    """A sidecar took up a step that another had left unfinished."""

    step: int
    alone: bool = False


class Saved(_Event, frozen=True):
    """A step in progress keeps a short text, such as a remote task's id, for whoever resumes it."""

    step: int
    memo: str


class GateTimedOut(_Event, frozen=True):
    gate: str
    lap: int


class Canceled(_Event, frozen=True):
    reason: str = ""


class Retried(_Event, frozen=True):
    """A caller asks for a failed run's failed steps to be made again."""


class Feedback(_Event, frozen=True):
    agent: str
    success: bool
    senders: tuple[str, ...]
    """The sources of the routes that led to that agent in this run."""


Event = Started | Finished | Failed | Resumed | Saved | GateTimedOut | Canceled | Retried | Feedback
