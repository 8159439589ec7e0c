"""Lets a caller wait for a run. News is a broadcast that can be lost, so whoever waits also reads the log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from nats.aio.msg import Msg

from agentmesh.bus.connection import Bus
from agentmesh.bus.errors import Unreadable
from agentmesh.bus.formats import News, decode
from agentmesh.bus.log import Position


class Watch:
    def __init__(self) -> None:
        self._newest: bytes | None = None
        self._wake: asyncio.Future[None] | None = None

    def tell(self, data: bytes = b"") -> None:
        self._newest = data
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    async def next(self, patience_seconds: float) -> Position | None:
        """None means that the log must be read."""
        if self._newest is None:
            loop = asyncio.get_running_loop()
            self._wake = loop.create_future()
            timer = loop.call_later(patience_seconds, self.tell)
            try:
                await self._wake
            finally:
                timer.cancel()
        data, self._newest = self._newest, None
        with suppress(Unreadable):
            news = decode(data or b"", News)
            return Position(news.seq, news.state, news.results)
        return None


class Newsroom:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._watches: dict[str, list[Watch]] = {}
        self._hears_all = False
        bus.on_reconnect.append(self.wake_all)

    async def hear_all(self) -> None:
        """For a process that waits for most runs: one subscription, in place of one a run."""
        await self._bus.subscribe(self._bus.channel("news.*"), self._take)
        self._hears_all = True

    @asynccontextmanager
    async def watch(self, run: str) -> AsyncIterator[Watch]:
        watch, watches = Watch(), self._watches.setdefault(run, [])
        watches.append(watch)
        subscription = (
            None if self._hears_all else await self._bus.subscribe(self._bus.channel(f"news.{run}"), self._take)
        )
        try:
            yield watch
        finally:
            watches.remove(watch)
            if not watches:
                del self._watches[run]
            if subscription:
                await self._bus.unsubscribe(subscription)

    async def _take(self, message: Msg) -> None:
        for watch in self._watches.get(message.subject.rpartition(".")[2], ()):
            watch.tell(message.data)

    def wake_all(self) -> None:
        for watches in self._watches.values():
            for watch in watches:
                watch.tell()
