"""PromQL that is right for any number of replicas.

An event is counted by one process, so counters are summed. Every gateway replica reports the same gauges, so of
those we take the greatest.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scope:
    """The series that a dashboard shows, and the labels that keep its meshes apart."""

    matchers: str = ""
    apart: str = ""

    def series(self, metric: str, where: str = "") -> str:
        return f"{metric}{{{_listed(self.matchers, where)}}}"

    def gauge(self, name: str, by: str = "", where: str = "") -> str:
        return self.grouped("max", self.series(f"agentmesh_{name}", where), by)

    def replicas(self, name: str, by: str = "") -> str:
        """A gauge of which each replica reports its own part."""
        return self.grouped("sum", self.series(f"agentmesh_{name}"), by)

    def rate(self, name: str, by: str = "", where: str = "") -> str:
        return self.grouped("sum", f"rate({self.series(f'agentmesh_{name}_total', where)}[$__rate_interval])", by)

    def count(self, name: str, by: str = "", where: str = "") -> str:
        """Over the dashboard's whole time range."""
        increase = f"increase({self.series(f'agentmesh_{name}_total', where)}[$__range])"
        return f"round({self.grouped('sum', increase, by)})"

    def share(self, name: str, part: str, by: str = "", whole: str = "") -> str:
        """Over the dashboard's whole time range. Where nothing was counted there is no share."""
        return f"{self.count(name, by, part)} / ({self.count(name, by, whole)} > 0)"

    def quantile(self, quantile: float, name: str, by: str = "", window: str = "$__rate_interval") -> str:
        buckets = f"rate({self.series(f'agentmesh_{name}_seconds_bucket')}[{window}])"
        # The comparison drops the NaN of a histogram that saw nothing.
        return f"histogram_quantile({quantile}, {self.grouped('sum', buckets, _listed(by, 'le'))}) >= 0"

    def grouped(self, operator: str, expression: str, by: str = "") -> str:
        labels = _listed(self.apart, by)
        return f"{operator} by ({labels}) ({expression})" if labels else f"{operator}({expression})"


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))
