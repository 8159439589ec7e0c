"""Runs each mesh's passes: one at a time for a mesh, a few meshes at once, and one pass for a burst of events."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from prometheus_client import Counter, Histogram

from agentmesh_operator.accounts import MeshKey
from agentmesh_operator.objects import Ref
from agentmesh_operator.reconciler import Reconciler, Result

PARALLEL_PASSES = 8
GATHER_SECONDS = 0.2
MAX_BACKOFF_SECONDS = 30.0

RECONCILES = Counter("agentmesh_reconciles", "Passes over a mesh, by result.", ["result"])
RECONCILE_SECONDS = Histogram(
    "agentmesh_reconcile_seconds", "How long a pass took.", buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 120)
)
log = logging.getLogger(__name__)


@dataclass
class _Entry:
    reconciler: Reconciler
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    failures: int = 0


class Scheduler:
    def __init__(self, reconciler_for: Callable[[MeshKey], Reconciler]) -> None:
        self._reconciler_for = reconciler_for
        self._entries: dict[MeshKey, _Entry] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._slots = asyncio.Semaphore(PARALLEL_PASSES)
        for result in Result:
            RECONCILES.labels(result)

    def track(self, key: MeshKey) -> None:
        if key not in self._entries:
            self._entries[key] = _Entry(self._reconciler_for(key))
            self._tasks.add(task := asyncio.create_task(self._serve(key)))
            task.add_done_callback(self._tasks.discard)

    def wake(self, key: MeshKey) -> None:
        self.track(key)
        self._entries[key].woken.set()

    def wake_readers(self, namespace: str, changed: Ref) -> None:
        for key, entry in self._entries.items():
            if key[0] == namespace and changed in entry.reconciler.watched:
                entry.woken.set()

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, key: MeshKey) -> None:
        entry = self._entries[key]
        while (seconds := await self._pass(key, entry)) is not None or entry.woken.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(entry.woken.wait(), seconds)
                await asyncio.sleep(GATHER_SECONDS)
        del self._entries[key]

    async def _pass(self, key: MeshKey, entry: _Entry) -> float | None:
        async with self._slots:
            entry.woken.clear()
            try:
                with RECONCILE_SECONDS.time():
                    result, seconds = await entry.reconciler.reconcile()
                entry.failures = 0
            except Exception:  # one mesh's trouble must not stop the others
                log.exception("could not reconcile %s/%s", *key)
                entry.failures += 1
                result, seconds = Result.ERROR, min(entry.failures**2 / 2, MAX_BACKOFF_SECONDS)
        RECONCILES.labels(result).inc()
        return seconds
