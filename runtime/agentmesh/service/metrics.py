"""A process's metrics. Every one is labelled with the mesh, and none with a run, session or key."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

SECONDS_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)

disable_created_metrics()  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self, mesh: str) -> None:
        self.mesh = mesh
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.deliveries = self.counter("deliveries", "Deliveries, by how they ended.", "agent", "outcome")

    def counter(self, name: str, description: str, *labels: str) -> Callable[..., Counter]:
        return self._series(Counter, name, description, labels)

    def gauge(self, name: str, description: str, *labels: str) -> Callable[..., Gauge]:
        return self._series(Gauge, name, description, labels)

    def seconds(
        self, name: str, description: str, *labels: str, buckets: Sequence[float] = SECONDS_BUCKETS
    ) -> Callable[..., Histogram]:
        return self._series(Histogram, f"{name}_seconds", description, labels, buckets=buckets)

    def _series[M: (Counter, Gauge, Histogram)](
        self, kind: type[M], name: str, description: str, labels: tuple[str, ...], **options: Any
    ) -> Callable[..., M]:
        metric = kind(f"agentmesh_{name}", description, ("mesh", *labels), registry=self.registry, **options)
        return cache(lambda *values: metric.labels(self.mesh, *values))
