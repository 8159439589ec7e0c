"""Small tools for work in the background."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable
from itertools import islice
from typing import Any

from agentmesh.bus.errors import BusError, BusUnavailable

log = logging.getLogger(__name__)


class Tasks:
    """Tasks that nobody awaits. Unlike in a TaskGroup, one that fails is logged and harms no other."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    async def finish(self, patience_seconds: float | None = None) -> None:
        """Wait for all of them, and cancel those that outlast our patience."""
        try:
            async with asyncio.timeout(patience_seconds):
                while self._running:
                    await asyncio.wait(self._running)
        except TimeoutError:
            await self.cancel()

    async def cancel(self) -> None:
        await _cancel(self._running)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed", exc_info=error)


async def first_of(*work: Coroutine[Any, Any, object]) -> None:
    """Wait for one to end, and cancel the rest."""
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        await _cancel(tasks)


async def _cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    # Again and again: nats-py swallows a cancellation that reaches it in mid-flush.
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.5)


async def every(seconds: float, action: Callable[[], Awaitable[object]]) -> None:
    """Repeat the action for ever, whatever becomes of it."""
    while True:
        try:
            await action()
        except BusError as error:
            log.debug("%s will be tried again: %s", action, error)
        except Exception:
            log.exception("%s failed, and will be tried again", action)
        await asyncio.sleep(seconds)


class Refreshed[T]:
    """A value from the broker that may be a little old. It is read when it is used, so it costs nothing at rest."""

    def __init__(self, load: Callable[[], Awaitable[T]], fresh_seconds: float) -> None:
        self._load = load
        self._fresh_seconds = fresh_seconds
        self._value: T | None = None
        self._loaded_at = 0.0
        self._loading = asyncio.Lock()

    async def get(self) -> T:
        age = time.monotonic() - self._loaded_at
        # While one caller refreshes a value that has only just gone stale, the others need not wait.
        if self._value is not None and age < self._fresh_seconds * (2 if self._loading.locked() else 1):
            return self._value
        return await self.refresh()

    async def refresh(self) -> T:
        asked_at = time.monotonic()
        async with self._loading:
            if self._value is None or self._loaded_at < asked_at:
                try:
                    self._value = await self._load()
                except BusUnavailable:
                    if self._value is None:
                        raise
                self._loaded_at = time.monotonic()
            return self._value


async def in_groups(work: Iterable[Coroutine[Any, Any, object]], size: int = 32) -> None:
    """Do it all, some at a time. An error is raised only once the rest of its group has ended."""
    waiting = iter(work)
    while group := list(islice(waiting, size)):
        for result in await asyncio.gather(*group, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
