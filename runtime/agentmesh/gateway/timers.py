"""Brings the events that are due by time alone: the timeouts of gates and of people."""

import logging
import time
from contextlib import suppress

from agentmesh.bus.errors import NewerFormat, Unreadable
from agentmesh.bus.formats import Report, decode
from agentmesh.bus.store import Stored
from agentmesh.bus.streams import Stream
from agentmesh.routing.ids import is_run_id
from agentmesh.service.runs import Runs
from agentmesh.tasks import in_groups

log = logging.getLogger(__name__)


class Timers:
    """Timers of one length fall due in order, so only the head of each length is looked at."""

    def __init__(self, runs: Runs) -> None:
        self._journal = runs.journal
        self._store = runs.bus.store
        self._heads_due: dict[str, float] = {}

    async def fire_due(self) -> None:
        for length in await self._store.counts(Stream.TIMERS):
            if self._heads_due.get(length, 0) <= time.time():
                while due := await self._due(length):
                    await in_groups(map(self._fire, due))

    async def _due(self, length: str) -> list[Stored]:
        due: list[Stored] = []
        async for stored in self._store.scan(Stream.TIMERS, length):
            with suppress(Unreadable):
                self._heads_due[length] = decode(stored.data, Report).event.at
            if self._heads_due.get(length, 0) > time.time() or len(due) == 64:
                break
            due.append(stored)
        return due

    async def _fire(self, stored: Stored) -> None:
        try:
            timer = decode(stored.data, Report)
            if is_run_id(timer.run):
                await self._journal.submit(timer.run, timer.event, unqueued=True)
        except NewerFormat:
            raise
        except Unreadable as error:
            log.warning("dropped a message from the timers: %s", error)
        await self._store.delete(Stream.TIMERS, stored.seq)
