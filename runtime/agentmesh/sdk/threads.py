"""The bridges between sync and async code."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_threads = ThreadPoolExecutor(10_000, "handler")
"""As many as are needed: the sidecar bounds the calls, and a nested one must never wait for a thread."""


async def in_thread[T](function: Callable[..., T], *arguments: Any) -> T:
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_threads, contextvars.copy_context().run, _guarded, function, *arguments)


def _guarded[T](function: Callable[..., T], *arguments: Any) -> T:
    try:
        return function(*arguments)
    except (StopIteration, SystemExit) as error:
        # A future cannot hold the first, and the second would end the event loop.
        raise RuntimeError(f"it raised {error!r}") from error


async def to_its_end[T](work: Coroutine[Any, Any, T]) -> T:
    """For work in a thread, which cannot be stopped: a cancellation passes only once it has ended."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.wait([task])


def without_loop[T](work: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that never suspends. So one body serves both sync and async callers."""
    try:
        work.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise AssertionError("it suspended")


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
