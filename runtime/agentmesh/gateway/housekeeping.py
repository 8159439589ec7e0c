"""The work that one gateway replica at a time does for the whole mesh."""

import asyncio
from collections.abc import Sequence

from agentmesh.bus.leases import Leases
from agentmesh.gateway.deadlines import Deadlines
from agentmesh.gateway.indexer import Indexer, Observer
from agentmesh.gateway.overdue import QueueWatch
from agentmesh.gateway.timers import Timers
from agentmesh.service.runs import Runs
from agentmesh.tasks import every, first_of

_GROUP = "_gateway"


async def keep_house(runs: Runs, observers: Sequence[Observer]) -> None:
    """Until it is canceled. All of it is safe for two replicas to do at once: the lease only saves the work."""
    gained = asyncio.Event()
    leases = Leases(runs.bus, _GROUP, 1, lambda _: gained.set(), lambda _: False)
    deadlines = Deadlines(runs)
    indexer = Indexer(runs, [*observers, deadlines.observe])

    async def until_lost() -> None:
        while leases.holds(0):
            await asyncio.sleep(1)

    await indexer.open()
    await leases.join()
    try:
        while True:
            await gained.wait()
            gained.clear()
            await first_of(
                until_lost(),
                every(0.1, indexer.follow),
                every(0.25, Timers(runs).fire_due),
                every(2, QueueWatch(runs).end_overdue),
                every(2, deadlines.watch),
            )
    finally:
        await leases.leave()
