"""Follows one run's log. It needs no consumer, so a run that nobody follows costs nothing."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial

from nats.aio.msg import Msg

from agentmesh.bus.connection import Bus, persist
from agentmesh.bus.formats import Record
from agentmesh.bus.log import Log
from agentmesh.bus.streams import Stream

_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.01, 2.0


async def follow(bus: Bus, run: str) -> AsyncGenerator[list[tuple[int, Record]]]:
    """All of the run's records, and then for ever those that were added since, which may be none."""
    log, overheard = Log(bus.store), asyncio.Event()

    async def overhear(_: Msg) -> None:
        overheard.set()

    subscription = await bus.subscribe(bus.store.subject(Stream.LOG, run), overhear)
    try:
        after, pause = 0, _SHORTEST_PAUSE_SECONDS
        while True:
            records = await persist(partial(log.read, run, after))
            after = records[-1][0] if records else after
            yield records
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await overheard.wait()
            # An append is overheard before it is stored, if at all: so look soon again, and then less and less often.
            pause = _SHORTEST_PAUSE_SECONDS if overheard.is_set() else min(4 * pause, _LONGEST_PAUSE_SECONDS)
            overheard.clear()
    finally:
        await bus.unsubscribe(subscription)
