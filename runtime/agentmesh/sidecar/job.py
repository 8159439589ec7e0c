"""One step while a sidecar has it."""

import asyncio
from collections.abc import Callable

from msgspec import Struct

from agentmesh.bus.formats import Envelope
from agentmesh.bus.journal import Base
from agentmesh.calls import Activity
from agentmesh.routing.events import Result
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin, Step
from agentmesh.sidecar.slots import Seat


class Job(Struct, eq=False):
    envelope: Envelope
    plan: Plan
    origin: Origin
    step: Step
    base: Base | None
    known_open_at: float
    """When the step was last known to be unrecorded."""
    must_record_resumption: bool
    claim: Callable[[], bool] | None
    results: dict[int, Result] = {}
    attempts: int = 0
    began: float | None = None
    deadline: float = 0
    had_company: bool = False
    """Another call was in progress during the last attempt."""
    model_failure: Exception | None = None
    """Why the model gave a handler no `llm_response`."""
    seat: Seat | None = None
    activities: list[Activity] = []
    children: set[str] = set()
    interruption: asyncio.Timeout | None = None
    done: asyncio.Event | None = None
    """Made when a duplicate of the step waits for this one."""

    @property
    def attempt(self) -> int:
        """Counted from 1, over resumptions and the manager's retries too."""
        return self.attempts + self.step.resumed + self.step.retries

    def interrupt(self) -> None:
        if self.interruption and not self.interruption.expired():
            self.interruption.reschedule(0)
