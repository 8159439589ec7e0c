"""A run's control state: its active steps and its gates. It holds no payloads, only references to them."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from agentmesh.calls import Outcome

INPUT = 0
"""The id under which the caller's input is referred to, as if a step had produced it."""
VALUES = -1
"""The same for the caller's context."""

Laps = dict[str, int]
"""For each gate, the lap that a step belongs to: the id of the step that began it."""


class Status(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"


class Role(StrEnum):
    """Why a step exists."""

    WORK = "work"
    NARRATION = "narration"
    ESCALATION = "escalation"


class Ref(Struct, frozen=True, array_like=True, gc=False):
    """A step's result, which is in the run's first record after the log sequence `after`."""

    agent: str
    step: int
    after: int


class Origin(Struct, frozen=True, omit_defaults=True):
    """What is fixed when a run starts."""

    run: str
    revision: str
    agent: str
    at: float
    kind: Literal["run", "send", "event"] = "run"
    has_values: bool = False
    session_id: str | None = None
    key: str | None = None
    sender: str | None = None
    message_id: str | None = None
    correlation_id: str | None = None
    topic: str | None = None
    timeout: float | None = None
    deadline: float | None = None
    format: Literal["json", "protobuf", "bytes"] = "json"
    schema_name: str | None = None
    content_type: str | None = None
    callers: tuple[tuple[str, str | None], ...] = ()
    """The (agent, key) of each step that waits for this send, outermost first."""
    parent: str | None = None
    """The run of the innermost of them."""
    traceparent: str | None = None

    @property
    def session(self) -> str:
        """A run that names no session begins one under its own id."""
        return self.session_id or self.run


class Join(Struct, frozen=True, omit_defaults=True):
    """The terms that a gate fired without."""

    skipped: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()


class Source(Struct, frozen=True, omit_defaults=True):
    """What an agent's input is built from."""

    refs: tuple[Ref, ...] = ()
    join: Join | None = None


class Review(Struct, frozen=True):
    """What a person was shown."""

    agent: str
    input: Source


class Turn(Struct, frozen=True):
    """A step's place in a router's conversation."""

    router: str
    opening: Source
    """The router's first input."""
    said: tuple[Ref, ...]
    """The router's messages and the specialists' answers, in turn."""


class Failure(Struct, frozen=True):
    step: Step
    outcome: Outcome
    error: str


class Escalation(Struct, frozen=True, omit_defaults=True):
    """What the manager is asked about: one failed step, or one round of a gate."""

    error: str
    failure: Failure | None = None
    gate: str | None = None
    lap: int = 0


class Narration(Struct, frozen=True, omit_defaults=True):
    """What the conditions left for narration."""

    of: Step
    result: Ref
    taken: tuple[str, ...] = ()
    unevaluated: str = ""


class Step(Struct, frozen=True, omit_defaults=True):
    """One delivery to one agent."""

    id: int
    agent: str
    at: float
    input: Source
    key: str | None = None
    laps: Laps = {}
    holds_reply: bool = False
    routed: bool = False
    """It came by routes, whose success rates its result feeds."""
    turn: Turn | None = None
    narration: Narration | None = None
    escalation: Escalation | None = None
    reviewed: Review | None = None
    """The human step that led here."""
    retry_of: int = 0
    """The first step that tried this work. Every retry has that step's idempotency key."""
    retries: int = 0
    resumed: int = 0
    """How often a sidecar took it up after another, and how often it then ran with no other call beside it."""
    resumed_alone: int = 0
    memo: str = ""

    @property
    def role(self) -> Role:
        return Role.NARRATION if self.narration else Role.ESCALATION if self.escalation else Role.WORK


class Arrival(Struct, frozen=True, omit_defaults=True):
    result: Ref
    lap: int
    reviewed: Review | None = None


class Round(Struct, omit_defaults=True):
    """One lap's attempt to fire a gate."""

    lap: int
    laps: Laps = {}
    arrivals: dict[str, Arrival] = {}
    failures: tuple[Failure, ...] = ()
    """Failed steps that were left to this round to decide."""
    waived: tuple[str, ...] = ()
    phase: Literal["open", "escalated", "failed"] = "open"
    holds_reply: bool = False
    due: float = 0
    """When its `wait_for_timeout` passes, if it has one."""
    timed_out: bool = False
    retries: int = 0


class Gate(Struct, omit_defaults=True):
    rounds: dict[int, Round] = {}
    fired: int = 0
    """The last lap that fired."""
    settled: int = 0
    """No lap up to this one can open a round any more."""
    stand_ins: dict[str, Arrival] = {}
    lost: dict[str, int] = {}
    """For each term that lost a step to failure, the last lap in which it did."""
    ran: dict[str, int] = {}
    """For each term that may stand in, the last lap in which it ran."""


class State(Struct, omit_defaults=True):
    origin: Origin
    status: Status = Status.RUNNING
    steps: int = 0
    """How many steps were made, which is also the newest one's id."""
    active: dict[int, Step] = {}
    gates: dict[str, Gate] = {}
    replied: bool = False
    reply: dict[str, Ref] = {}
    result: dict[str, Ref] = {}
    error: str | None = None
    failures: tuple[Failure, ...] = ()
    """Steps that failed the run. Retrying the run makes them again."""
    halted: bool = False
    """The run passed a limit, and makes no more steps."""
    ended_at: float | None = None
