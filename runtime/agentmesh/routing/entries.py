"""What `advance` gives back: effects for the shell to perform, and notes that say why."""

from typing import Literal

from msgspec import Struct

from agentmesh.calls import Outcome
from agentmesh.routing.events import Action, Event
from agentmesh.routing.state import Ref, Role, Step

Fate = Literal["banked", "superseded", "dropped", "dispatched"]


class _Tagged(Struct, frozen=True, omit_defaults=True, tag=str.lower):
    pass


class Dispatch(_Tagged, frozen=True):
    """Put the step on its agent's queue."""

    step: Step


class Ask(_Tagged, frozen=True):
    """List the step as waiting for a person."""

    step: Step
    expires_at: float


class Withdraw(_Tagged, frozen=True):
    """Take it off that list."""

    step: int


class Timer(_Tagged, frozen=True):
    """Bring the event when its time comes, `seconds` from now."""

    seconds: float
    event: Event


class Remember(_Tagged, frozen=True):
    """Keep the result in the run's session."""

    result: Ref


class Abort(_Tagged, frozen=True):
    """Stop the run's calls in progress."""


Effect = Dispatch | Ask | Withdraw | Timer | Remember | Abort


class StepEnded(_Tagged, frozen=True):
    step: int
    agent: str
    outcome: Outcome
    queued_at: float
    role: Role = Role.WORK
    senders: tuple[str, ...] = ()
    """The sources of the routes that it came by."""


class Arrived(_Tagged, frozen=True):
    """What became of a delivery to a gated agent. A banked one is later consumed by `Fired`, or superseded."""

    gate: str
    lap: int
    agent: str
    step: int
    fate: Fate


class LeftToGate(_Tagged, frozen=True):
    """A failed step's gate decides what follows. If that lap is `settled`, it already has."""

    gate: str
    lap: int
    step: int
    settled: bool = False


class Fired(_Tagged, frozen=True):
    gate: str
    lap: int
    step: int
    cause: Literal["held", "timeout", "proceed"]
    consumed: tuple[int, ...]
    stood_in: tuple[int, ...] = ()
    absorbed: tuple[int, ...] = ()
    """Failed steps that the gate fired without."""


class Stuck(_Tagged, frozen=True):
    """The round cannot hold, and no later one can come."""

    gate: str
    lap: int
    skipped: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()


class Resolved(_Tagged, frozen=True):
    """How an escalation ended. `action` is what was done; `reason` says why, if the manager asked for another."""

    action: Action
    step: int | None = None
    gate: str | None = None
    lap: int = 0
    reason: str = ""
    agent: str = ""
    """The step's."""


Note = StepEnded | Arrived | LeftToGate | Fired | Stuck | Resolved


class Entry(Struct, omit_defaults=True):
    """One event, with all that was decided because of it."""

    event: Event
    effects: list[Effect] = []
    notes: list[Note] = []
