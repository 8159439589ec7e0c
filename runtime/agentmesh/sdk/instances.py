"""The instances of a class handler, one for each key."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

IDLE_SECONDS = 600.0
MAX_INSTANCES = 10_000


class Instances:
    """Only idle ones are kept here, longest idle first. So none is evicted in mid-call."""

    def __init__(self, make: Callable[[str | None], Awaitable[Any]], idle_seconds: float, limit: int) -> None:
        self._make = make
        self._idle_seconds = idle_seconds
        self._limit = limit
        self._idle: OrderedDict[str, tuple[Any, float]] = OrderedDict()
        self._at_work: dict[str, asyncio.Event] = {}
        self._timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def borrowed(self, key: str | None) -> AsyncIterator[Any]:
        if key is None:
            yield await self._make(None)
            return
        async with self._turn(key):
            instance = self._idle.pop(key)[0] if key in self._idle else await self._make(key)
            try:
                yield instance
            finally:
                self._idle[key] = instance, time.monotonic() + self._idle_seconds
                self._evict()

    @asynccontextmanager
    async def _turn(self, key: str) -> AsyncIterator[None]:
        """After a timeout or a cancel, a key's next call can come before the last one has ended here."""
        while earlier := self._at_work.get(key):
            await earlier.wait()
        self._at_work[key] = asyncio.Event()
        try:
            yield
        finally:
            self._at_work.pop(key).set()

    def _evict(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._idle:
            seconds_left = next(iter(self._idle.values()))[1] - time.monotonic()
            if seconds_left > 0 and len(self._idle) <= self._limit:
                self._timer = asyncio.get_running_loop().call_later(seconds_left, self._evict)
                return
            self._idle.popitem(last=False)
