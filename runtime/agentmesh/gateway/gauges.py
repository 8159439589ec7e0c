"""The gauges of a mesh, read from the broker at each scrape. Every gateway replica reports the same values."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from agentmesh.bus.errors import BusError
from agentmesh.bus.index import Index
from agentmesh.bus.streams import Stream
from agentmesh.service.runs import Runs
from agentmesh.tasks import Refreshed

_Samples = dict[tuple[str, ...], float]


class Gauges(Collector):
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._store = runs.bus.store
        self._families: list[GaugeMetricFamily] = []
        # /metrics needs no token, so scrapes that come together share one reading.
        self._reading = Refreshed(self._read, 0)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        return iter(self._families)

    async def measure(self) -> None:
        with suppress(BusError):
            self._families = await self._reading.refresh()

    async def _read(self) -> list[GaugeMetricFamily]:
        progress = await Index(self._runs.bus).caught_up(patience_seconds=1.0)
        mesh, load = (await self._runs.revisions.current.get()).mesh, await self._runs.admission.load.refresh()
        queued = [name for name, agent in mesh.agents.items() if not agent.agent_type]
        waiting = [name for name in queued if load.depths[name]]
        ages = dict(zip(waiting, await asyncio.gather(*map(self._queue_age, waiting)), strict=True))
        ratios: _Samples = {
            (source, target): rate.ratio
            for source, rates in progress.rates.items()
            for target, rate in rates.items()
            if source in mesh.agents and target in mesh.agents
        }
        approvals = (await self._store.state(Stream.APPROVALS))["messages"]
        return [
            self._family("route_success_ratio", "A route's learned success rate.", ratios, "source", "target"),
            self._family(
                "queue_depth", "Steps that wait or are in progress.", {(a,): load.depths[a] for a in queued}, "agent"
            ),
            self._family(
                "queue_age_seconds", "The age of the oldest of them.", {(a,): ages.get(a, 0) for a in queued}, "agent"
            ),
            self._family("approvals_waiting", "Requests that wait for a person.", {(): approvals}),
            self._family(
                "approval_age_seconds", "The age of the oldest of them.", {(): await self._age(Stream.APPROVALS, ">")}
            ),
            self._family(
                "storage_used_ratio", "The share of the mesh's quota in use.", {(): await self._store.share_used()}
            ),
            self._family(
                "index_lag_seconds",
                "How far lists, rates and counters are behind.",
                {(): await self._age(Stream.LOG, "*", progress.seq)},
            ),
        ]

    async def _queue_age(self, agent: str) -> float:
        return max(await self._age(Stream.WORK, agent), await self._age(Stream.KEYED, agent))

    async def _age(self, stream: Stream, key: str, after: int = 0) -> float:
        oldest = await self._store.next(stream, key, after)
        return max(0, time.time() - oldest.at) if oldest else 0

    def _family(self, name: str, description: str, samples: _Samples, *labels: str) -> GaugeMetricFamily:
        family = GaugeMetricFamily(f"agentmesh_{name}", description, labels=("mesh", *labels))
        for values, sample in samples.items():
            family.add_metric((self._runs.bus.mesh, *values), sample)
        return family
