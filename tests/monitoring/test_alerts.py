"""Each alert, through `promtool test rules`, a sample a minute.

Every case has a mesh `m` in the namespace `bad`, for which the alert must fire, and meshes of the same name in other
namespaces that only just miss it.
"""

import subprocess
from typing import NamedTuple

import pytest
import yaml

from tests.monitoring.chart import RULES, alert_rules

pytestmark = pytest.mark.outside

ROUTE, AGENT = {"source": "a", "target": "b"}, {"agent": "a"}
MESH = {"namespace": "bad", "mesh": "m"}
RISING, FLAT, ONCE = "0+1x60", "5x60", "0 1x60"


class Case(NamedTuple):
    labels: dict
    pending: int
    """A minute at which it does not fire yet."""
    firing: int
    series: list


def series(name, namespace, values, **labels):
    labels = {"namespace": namespace, "mesh": "m", "pod": "1"} | labels
    return {"series": name + label_set(labels), "values": values}


def ours(name, *rest, **labels):
    return series(f"agentmesh_{name}", *rest, **labels)


def label_set(labels):
    return "{" + ",".join(f'{name}="{value}"' for name, value in labels.items()) + "}"


def keeps_rising(name, other=None, **labels):
    """Only one of two replicas counts. Elsewhere it rose once, long ago, or under another label."""
    return [
        ours(name, "bad", RISING, **labels),
        ours(name, "bad", FLAT, pod="2", **labels),
        ours(name, "once", ONCE, **labels),
        ours(name, "restarted", "9x10 0x50", **labels),
        *([ours(name, "other", RISING, **labels | other)] if other else []),
    ]


def above(name, limit, **labels):
    """Two replicas that each report the limit do not pass it."""
    return [
        ours(name, "bad", f"{limit * 1.01}x60", **labels),
        *(ours(name, "limit", f"{limit}x60", pod=pod, **labels) for pod in "12"),
    ]


CASES = {
    "AgentMeshRouteFailing": Case(MESH | ROUTE, 9, 12, [
        *(ours("route_failing", space, "1x60", pod=pod, **ROUTE) for space in ("bad", "unused") for pod in "12"),
        ours("route_failing", "tolerable", "0x60", **ROUTE),
        *(ours("route_results_total", space, RISING, result="failure", **ROUTE) for space in ("bad", "tolerable")),
        ours("route_results_total", "unused", FLAT, result="failure", **ROUTE),
    ]),
    "AgentMeshRouteSkipped": Case(
        MESH | ROUTE, 29, 32, keeps_rising("route_decisions_total", {"verdict": "false"}, verdict="skipped", **ROUTE)
    ),
    "AgentMeshConditionErrors": Case(MESH | ROUTE, 14, 17, keeps_rising("condition_errors_total", **ROUTE)),
    "AgentMeshGateStuck": Case(
        MESH | AGENT, 14, 17, keeps_rising("gate_rounds_total", {"result": "held"}, result="stuck", **AGENT)
    ),
    "AgentMeshRunsFailing": Case(MESH, 5, 20, [
        ours("runs_total", "bad", RISING, status="failed"),
        ours("runs_total", "bad", "0+8x60", status="completed"),
        ours("runs_total", "rarely", RISING, status="failed"),
        ours("runs_total", "rarely", "0+10x60", status="completed"),
        ours("runs_total", "quiet", "0x9 1x50", status="failed"),
        ours("runs_total", "idle", FLAT, status="failed"),
    ]),
    "AgentMeshNoReplica": Case(MESH | AGENT, 4, 6, [
        *(ours("queue_depth", space, "3x60", **AGENT) for space in ("bad", "served")),
        ours("agent_up", "bad", "1x60", agent="another"),
        ours("agent_up", "bad", "0x60", **AGENT),
        ours("agent_up", "served", "0x60", **AGENT),
        ours("agent_up", "served", "1x60", pod="2", **AGENT),
        ours("queue_depth", "scaled-to-zero", "0x60", **AGENT),
    ]),
    "AgentMeshQueueSlow": Case(MESH | AGENT, 4, 6, above("queue_age_seconds", 900, **AGENT)),
    "AgentMeshApprovalWaiting": Case(MESH, 1, 2, [
        ours("approval_age_seconds", "bad", "86340+60x60"),
        *(ours("approval_age_seconds", "young", "80000+60x60", pod=pod) for pod in "12"),
    ]),
    "AgentMeshWorkRefused": Case(
        MESH, 9, 12, keeps_rising("deliveries_total", {"outcome": "delivered"}, outcome="policy_rejected")
    ),
    "AgentMeshGatewayDown": Case(MESH, 4, 6, [
        series("up", "bad", "1x60", job="agentmesh-agent"),
        series("up", "bad", "0x60", job="agentmesh-gateway"),
        series("up", "one-left", "0x60", job="agentmesh-gateway"),
        series("up", "one-left", "1x60", job="agentmesh-gateway", pod="2"),
        series("up", "stranger", "0x60", job="another"),
    ]),
    "AgentMeshBrokerUnreachable": Case(MESH, 1, 3, [
        *(ours("broker_up", space, "0x60") for space in ("bad", "one-left")),
        ours("broker_up", "one-left", "1x60", pod="2"),
    ]),
    "AgentMeshStorageFilling": Case(MESH, 4, 6, above("storage_used_ratio", 0.7)),
    "AgentMeshIndexBehind": Case(MESH, 4, 6, above("index_lag_seconds", 60)),
    "AgentMeshOperatorDown": Case({}, 24, 27, [ours("operator_connected", "system", "1x14 0x3 stale")]),
    "AgentMeshReconcileErrors": Case(
        {"namespace": "bad"}, 14, 17, keeps_rising("reconciles_total", {"result": "waiting"}, result="error")
    ),
    "AgentMeshStalled": Case(
        {"namespace": "bad"}, 14, 17, keeps_rising("reconciles_total", {"result": "success"}, result="stalled")
    ),
}  # fmt: skip


@pytest.mark.parametrize("rule", alert_rules(), ids=lambda rule: rule["alert"])
def test_it_fires_in_time_for_the_one_mesh_in_trouble(rule, tmp_path):
    name, case = rule["alert"], CASES[rule["alert"]]
    annotations = {key: filled(text, case.labels) for key, text in rule["annotations"].items()}
    alert = {"exp_labels": case.labels | rule["labels"], "exp_annotations": annotations}
    checks = [
        {"alertname": name, "eval_time": f"{minute}m", "exp_alerts": alerts}
        for minute, alerts in ((case.pending, []), (case.firing, [alert]))
    ]
    tests = [{"interval": "1m", "input_series": case.series, "alert_rule_test": checks}]
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    done = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def filled(text, labels):
    """A label that the alert lacks is left as it is written, and so fails the comparison."""
    for name, value in labels.items():
        text = text.replace(f"{{{{ $labels.{name} }}}}", value)
    return text
