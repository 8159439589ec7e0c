"""Brings the events that are due by time alone: the timeouts of gates and of people.

A timer is never taken back. One that is no longer needed does nothing when it falls due, or goes once its run has.
Only heads are deleted: after a delete out of order, NATS 2.9 can lose sight of another message of the subject.
"""

import logging
import time
from contextlib import suppress

from agentmesh.bus.errors import NewerFormat, Unreadable
from agentmesh.bus.formats import Report, decode
from agentmesh.bus.journal import Base
from agentmesh.bus.log import Position
from agentmesh.bus.store import Stored
from agentmesh.bus.streams import Stream
from agentmesh.routing.events import Event, Failed
from agentmesh.routing.ids import is_run_id
from agentmesh.routing.state import State
from agentmesh.service.runs import Runs
from agentmesh.tasks import in_groups

_AT_ONCE = 64
_LOOK_AGAIN_SECONDS = 0.9
"""Between looks for new lengths, which are most of what a mesh at rest costs. A shorter timer may be late by it."""
log = logging.getLogger(__name__)


class Timers:
    """Timers of one length fall due in order, so only the head of each length is looked at."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._store = runs.bus.store
        self._heads_due: dict[str, float] = {}
        self._next_look = 0.0

    async def fire_due(self) -> None:
        if is_time_to_look := time.monotonic() >= self._next_look:
            self._heads_due = {key: self._heads_due.get(key, 0) for key in await self._store.counts(Stream.TIMERS)}
        for length in list(self._heads_due):
            while self._heads_due[length] <= time.time() and (due := await self._due(length)):
                await in_groups(map(self._fire, due))
                for stored in due:
                    await self._store.delete(Stream.TIMERS, stored.seq)
        if is_time_to_look and not any([await self._drop_stale(length) for length in self._heads_due]):
            self._next_look = time.monotonic() + _LOOK_AGAIN_SECONDS

    async def _drop_stale(self, length: str) -> bool:
        """Remove heads that have outlived their runs, which takes the retention at least. True if more may have."""
        retention = (await self._runs.revisions.current.get()).mesh.retention
        if length.isdecimal() and int(length) / 1000 <= retention:
            return False  # It falls due first.
        for _ in range(_AT_ONCE):
            head = await self._store.next(Stream.TIMERS, length)
            if head is None or head.at + retention > time.time() or await self._open(head):
                return False
            await self._store.delete(Stream.TIMERS, head.seq)
        return True

    async def _due(self, length: str) -> list[Stored]:
        due: list[Stored] = []
        async for stored in self._store.scan(Stream.TIMERS, length):
            with suppress(Unreadable):
                if (at := decode(stored.data, Report).event.at) > time.time():
                    # Only if it is the head: those before it may yet fail to fire.
                    self._heads_due[length] = 0 if due else at
                    break
            due.append(stored)
            if len(due) == _AT_ONCE:
                break
        return due

    async def _fire(self, stored: Stored) -> None:
        if opened := await self._open(stored):
            event, position = opened
            if not _is_of_a_namesake(stored, event, position.state):
                await self._runs.journal.submit(position.state.origin.run, event, Base(position), unqueued=True)

    async def _open(self, stored: Stored) -> tuple[Event, Position] | None:
        """The timer's event and its run, if there still is one."""
        try:
            timer = decode(stored.data, Report)
            position = await self._runs.journal.log.position(timer.run) if is_run_id(timer.run) else None
        except NewerFormat:
            raise
        except Unreadable as error:
            log.warning("dropped a message from the timers: %s", error)
            return None
        return (timer.event, position) if position else None


def _is_of_a_namesake(stored: Stored, event: Event, state: State) -> bool:
    """An idempotency key that is used again after its retention gives a new run the old one's id."""
    step = state.active.get(event.step) if isinstance(event, Failed) else None
    return step is not None and stored.key.isdecimal() and abs((event.at - step.at) * 1000 - int(stored.key)) > 1
