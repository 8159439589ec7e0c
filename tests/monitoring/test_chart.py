import json

import pytest
import yaml

from tests.monitoring.chart import EVERYTHING, RULES, dashboards, of_kind, rendered

pytestmark = pytest.mark.outside


@pytest.fixture(scope="module")
def objects():
    return rendered(*EVERYTHING, "monitoring.labels.release=kps", "watchNamespace=team")


def test_a_default_install_needs_no_prometheus_operator():
    assert [each for each in rendered() if each["apiVersion"].startswith("monitoring.coreos.com")] == []


def test_rules_and_dashboards_pass_through_helm_unchanged(objects):
    assert of_kind("PrometheusRule", objects)["agentmesh-alerts"]["spec"] == yaml.safe_load(RULES.read_bytes())
    config_map = of_kind("ConfigMap", objects)["agentmesh-dashboards"]
    assert {name.removesuffix(".json"): json.loads(text) for name, text in config_map["data"].items()} == dashboards()
    assert config_map["metadata"]["labels"]["grafana_dashboard"] == "1"
    # `kubectl apply` keeps a copy in an annotation, which may not pass 256 KiB.
    assert len(json.dumps(config_map)) < 256 * 1024


def test_prometheus_can_select_monitors_and_rules_by_the_users_labels(objects):
    selected = of_kind("PodMonitor", objects) | of_kind("PrometheusRule", objects)
    assert [each["metadata"]["labels"]["release"] for each in selected.values()] == ["kps"] * 4


def test_a_release_for_one_namespace_scrapes_no_other(objects):
    monitors = of_kind("PodMonitor", objects)
    assert {name: each["spec"].get("namespaceSelector") for name, each in monitors.items()} == {
        "agentmesh-agent": {"matchNames": ["team"]},
        "agentmesh-gateway": {"matchNames": ["team"]},
        "agentmesh-operator": None,
    }
