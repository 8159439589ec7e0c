"""Joining a mesh and leaving it, as a gateway and a sidecar both do."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from agentmesh.bus.connection import Bus, persist
from agentmesh.bus.journal import Journal
from agentmesh.bus.revisions import Revisions
from agentmesh.process import Stop
from agentmesh.routing.plan import Plan
from agentmesh.service.admission import Admission
from agentmesh.service.runs import Runs
from agentmesh.settings import BusSettings
from agentmesh.tasks import first_of

log = logging.getLogger(__name__)


async def with_mesh(
    settings: BusSettings, stop: Stop, work: Callable[[Runs, Plan], Coroutine[Any, Any, None]], data_dir: str = ""
) -> None:
    """Wait for the broker and for the mesh's first revision, however long that takes, and then do the work."""
    has_joined = False

    async def join_and_work() -> None:
        nonlocal has_joined
        bus = await Bus.connect(settings, patience_seconds=None)
        try:
            revisions = Revisions(bus)
            current = await persist(revisions.current.get)
            journal = Journal(bus, revisions)
            await journal.open()
            has_joined = True
            await first_of(
                work(Runs(bus, revisions, journal, Admission(bus.store, data_dir)), current), _sent_away(bus)
            )
            await journal.close()
        finally:
            await bus.close()

    async def stopped_before_joining() -> None:
        await stop.asked.wait()
        if has_joined:
            await asyncio.Future()

    await first_of(join_and_work(), stopped_before_joining())


async def _sent_away(bus: Bus) -> None:
    await bus.closed.wait()
    log.error("NATS closed the connection for good; exiting, so as to start afresh")
