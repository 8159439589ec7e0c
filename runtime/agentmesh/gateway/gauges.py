"""The gauges of a mesh, read from the broker at each scrape. Every gateway replica reports the same values.

One that cannot read them reports none, since an old value would hide the fresh ones of the other replicas.
"""

import asyncio
import time
from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from agentmesh.bus.effects import WEBHOOK_QUEUE
from agentmesh.bus.errors import BusError
from agentmesh.bus.index import Index, Progress
from agentmesh.bus.streams import Stream
from agentmesh.routing.learning import is_failing
from agentmesh.service.runs import Runs
from agentmesh.spec.mesh import Mesh
from agentmesh.tasks import Refreshed

_PATIENCE_SECONDS = 8.0
"""Within the 10 s that Prometheus gives a scrape, so that the counters get through."""
_Families = list[GaugeMetricFamily]


class Gauges(Collector):
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._store = runs.bus.store
        self._families: _Families = []
        # /metrics needs no token, so scrapes that come together share one reading.
        self._reading = Refreshed(self._read_if_possible, 0)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield self._single("broker_up", "1 if this replica could read the mesh's gauges.", bool(self._families))
        yield from self._families

    async def measure(self) -> None:
        self._families = await self._reading.refresh()

    async def _read_if_possible(self) -> _Families:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await self._read() if self._runs.bus.is_connected else []
        except BusError, TimeoutError:
            return []

    async def _read(self) -> _Families:
        progress = await Index(self._runs.bus).caught_up(patience_seconds=1.0)
        mesh = (await self._runs.revisions.current.get()).mesh
        used, lag = await self._store.share_used(), await self._age(Stream.LOG, "*", progress.seq)
        return [
            *self._routes(mesh, progress),
            *await self._queues(mesh),
            *await self._approvals(),
            self._single("storage_used_ratio", "The share of the mesh's quota in use.", used),
            self._single("index_lag_seconds", "How far lists, rates and counters are behind.", lag),
        ]

    def _routes(self, mesh: Mesh, progress: Progress) -> _Families:
        rates = {
            (source, target): rate
            for source, by_target in progress.rates.items()
            for target, rate in by_target.items()
            if source in mesh.agents and target in mesh.agents
        }
        ratios = self._family("route_success_ratio", "A route's learned success rate.", "source", "target")
        failing = self._family("route_failing", "1 if that rate is below the mesh's threshold.", "source", "target")
        for route, rate in rates.items():
            ratios.add_metric((self._runs.bus.mesh, *route), rate.ratio)
            failing.add_metric((self._runs.bus.mesh, *route), is_failing(rate, mesh.manager.routing))
        return [ratios, failing]

    async def _queues(self, mesh: Mesh) -> _Families:
        """An agent that was removed from the mesh is listed for as long as it has work."""
        idle = {name: 0 for name, agent in mesh.agents.items() if not agent.agent_type}
        depths = idle | dict((await self._runs.admission.load.refresh()).depths)
        depths.pop(WEBHOOK_QUEUE, None)
        busy = [name for name, depth in depths.items() if depth]
        ages = idle | dict(zip(busy, await asyncio.gather(*map(self._queue_age, busy)), strict=True))
        return [
            self._by_agent("queue_depth", "Steps that wait or are in progress.", depths),
            self._by_agent("queue_age_seconds", "The age of the oldest step that waits or is in progress.", ages),
        ]

    async def _approvals(self) -> _Families:
        count, age = (await self._store.state(Stream.APPROVALS))["messages"], await self._age(Stream.APPROVALS, ">")
        return [
            self._single("approvals_waiting", "Requests that wait for a person.", count),
            self._single("approval_age_seconds", "The age of the oldest request that waits for a person.", age),
        ]

    async def _queue_age(self, agent: str) -> float:
        return max(await self._age(Stream.WORK, agent), await self._age(Stream.KEYED, agent))

    async def _age(self, stream: Stream, key: str, after: int = 0) -> float:
        oldest = await self._store.next(stream, key, after)
        return max(0, time.time() - oldest.at) if oldest else 0

    def _single(self, name: str, description: str, value: float) -> GaugeMetricFamily:
        family = self._family(name, description)
        family.add_metric((self._runs.bus.mesh,), value)
        return family

    def _by_agent(self, name: str, description: str, values: Mapping[str, float]) -> GaugeMetricFamily:
        family = self._family(name, description, "agent")
        for agent, value in values.items():
            family.add_metric((self._runs.bus.mesh, agent), value)
        return family

    def _family(self, name: str, description: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"agentmesh_{name}", description, labels=("mesh", *labels))
