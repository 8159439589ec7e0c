"""A real Prometheus, set up from PodMonitors as the Prometheus operator would, for pods that are local ports."""

import re
import subprocess
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import httpx
import yaml

from agentmesh.local.ports import free_port
from tests.monitoring.chart import RULES

SCRAPE_SECONDS = 2


class Pod(NamedTuple):
    namespace: str
    template: dict
    port: int
    """Where the port that a PodMonitor names is served."""


class Prometheus:
    def __init__(self, port):
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", trust_env=False, timeout=60)
        self._frozen_at = None

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self._http.get("/query", params={"query": "1"}).is_success

    def freeze_if(self, query):
        """Answer all queries as of a moment at which this one held, so that a scrape that fails later changes none."""
        moment = time.time() - SCRAPE_SECONDS - 1  # every scrape that began by then has ended
        if self._get("/query", query=query, time=moment)["result"]:
            self._frozen_at = moment
        return self._frozen_at

    def now(self, query):
        """(labels, value) pairs."""
        found = self._get("/query", query=query, time=self._frozen_at or time.time())["result"]
        return [(each["metric"], float(each["value"][1])) for each in found]

    def so_far(self, query):
        """The same, with each series' greatest value in the minute before the frozen moment."""
        found = self._get("/query_range", query=query, start=self._frozen_at - 60, end=self._frozen_at, step=1)[
            "result"
        ]
        return [(each["metric"], max(float(value) for _, value in each["values"])) for each in found]

    def label_values(self, label, series):
        return self._get(f"/label/{label}/values", **{"match[]": series})

    def rules(self):
        return [rule for group in self._get("/rules")["groups"] for rule in group["rules"]]

    def _get(self, path, **params):
        answer = self._http.get(path, params=params)
        assert answer.is_success, f"{params}: {answer.text}"
        return answer.json()["data"]


@contextmanager
def scraping(monitors, pods, folder):
    config = {
        "global": {"scrape_interval": f"{SCRAPE_SECONDS}s", "evaluation_interval": f"{SCRAPE_SECONDS}s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [_job(monitor, pods) for monitor in monitors],
    }
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    port = free_port()
    flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=tsdb", f"--web.listen-address=127.0.0.1:{port}"]
    with subprocess.Popen(["prometheus", *flags, "--log.level=warn"], cwd=folder) as process:
        try:
            yield Prometheus(port)
        finally:
            process.kill()


def _job(monitor, pods):
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    return {
        "job_name": f"podMonitor/{monitor['metadata']['name']}",
        "static_configs": [_target(pod) for pod in pods if _selects(monitor, endpoint["port"], pod)],
        "relabel_configs": _in_snake_case(endpoint["relabelings"]),
        "metric_relabel_configs": _in_snake_case(endpoint["metricRelabelings"]),
    }


def _selects(monitor, port_name, pod):
    spec, containers = (
        monitor["spec"],
        pod.template["spec"].get("initContainers", []) + pod.template["spec"]["containers"],
    )
    namespaces = spec.get("namespaceSelector", {"matchNames": [monitor["metadata"]["namespace"]]})
    return (
        (namespaces.get("any") or pod.namespace in namespaces["matchNames"])
        and spec["selector"]["matchLabels"].items() <= pod.template["metadata"]["labels"].items()
        and any(port["name"] == port_name for container in containers for port in container.get("ports", []))
    )


def _target(pod):
    labels = pod.template["metadata"]["labels"]
    discovered = {"__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", name): value for name, value in labels.items()}
    return {"targets": [f"127.0.0.1:{pod.port}"], "labels": {"namespace": pod.namespace, **discovered}}


def _in_snake_case(rules):
    return [{re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in rule.items()} for rule in rules]
