"""Ends the steps that no replica takes in time. Those that one does take, its sidecar ends."""

import logging
import time
from contextlib import suppress

from agentmesh.bus.effects import WEBHOOK_QUEUE
from agentmesh.bus.envelopes import open_envelope, why_overdue
from agentmesh.bus.errors import NewerFormat, NotFound, Unreadable
from agentmesh.bus.formats import Envelope
from agentmesh.bus.journal import base_of
from agentmesh.bus.leases import has_holders, has_members
from agentmesh.bus.leftovers import clear_leftover
from agentmesh.bus.queue import delivered_through
from agentmesh.bus.store import Stored
from agentmesh.bus.streams import Stream
from agentmesh.calls import Outcome
from agentmesh.routing.events import Failed
from agentmesh.service.runs import Runs

_TAKEN_GRACE_SECONDS = 10.0
"""How long an agent must have had no replica before a step that one had taken is given up."""
log = logging.getLogger(__name__)


class QueueWatch:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._store = runs.bus.store
        self._unserved_since: dict[str, float] = {}

    async def end_overdue(self) -> None:
        unserved = {}
        for stream in (Stream.WORK, Stream.KEYED):
            for agent in (await self._store.counts(stream)).keys() - {WEBHOOK_QUEUE}:
                head = await self._store.next(stream, agent)
                if head and stream == Stream.WORK and await clear_leftover(self._store, self._runs.journal, head):
                    continue
                if head is None or not await self._overdue(stream, head):
                    continue
                if not await has_members(self._runs.bus, agent):
                    unserved[agent] = self._unserved_since.get(agent, time.time())
                if (after := await self._untaken_after(stream, agent, unserved.get(agent))) is not None:
                    await self._end_from(stream, agent, after)
        self._unserved_since = unserved

    async def _untaken_after(self, stream: Stream, agent: str, unserved_since: float | None) -> int | None:
        """The sequence after which nobody is at work on the agent's messages, if there is one."""
        if unserved_since and time.time() - unserved_since > _TAKEN_GRACE_SECONDS:
            return 0
        if stream == Stream.WORK:
            with suppress(NotFound):
                return await delivered_through(self._runs.bus, agent)
        return None if await has_holders(self._runs.bus, agent) else 0

    async def _end_from(self, stream: Stream, agent: str, after: int) -> None:
        async for stored in self._store.scan(stream, agent, after):
            overdue = await self._overdue(stream, stored)
            if overdue is None:
                return
            envelope, event = overdue
            run = envelope.state.origin.run
            if not await self._runs.journal.submit(run, event, base_of(envelope), unqueued=True):
                await self._runs.journal.repair(run, envelope.step, envelope.seq)
            await self._store.delete(stream, stored.seq)

    async def _overdue(self, stream: Stream, stored: Stored) -> tuple[Envelope, Failed] | None:
        try:
            envelope, plan = await open_envelope(self._runs.revisions, stored.data, stored.key)
        except NewerFormat:
            return None
        except Unreadable as error:
            log.warning("dropped a message from a queue: %s", error)
            await self._store.delete(stream, stored.seq)
            return None
        step, now = envelope.state.active[envelope.step], time.time()
        why = why_overdue(plan, envelope.state.origin, step, now - step.at, now)
        return (envelope, Failed(step.id, Outcome.UNDELIVERABLE, why, at=now)) if why else None
