import json
import re

import pytest

from tests.e2e.kube import CommandFailed, eventually, run
from tests.e2e.meshes import gateway
from tests.e2e.release import OPERATOR, ROOT

pytestmark = pytest.mark.e2e


def test_the_support_desk_routes_a_ticket_in_a_restricted_namespace(kube):
    kube("apply", "-f", ROOT / "examples/support_desk/manifests.yaml")
    kube("wait", "agentmesh/support", "--for=condition=Ready", "--timeout=3m")
    with gateway(kube, "support") as support:
        answer = support.run({"text": "I was charged twice and want a refund."})
        steps = support.ended(answer["run_id"])["steps"]
        assert answer["status"] == "completed"
        assert sorted(step["agent"] for step in steps) == ["billing", "on_call", "reply", "triage"]
        assert re.search("refund .* 15 minutes", answer["result"]["reply"]["message"])
        eventually(lambda: support.metric("agentmesh_deliveries_total", 'outcome="delivered"') == len(steps))
    assert kube("get", "agentmesh", "--no-headers").split()[:3] == ["support", "True", "Serving"]
    eventually(lambda: "Serving" in kube("get", "events", "--field-selector=involvedObject.kind=AgentMesh"))


def test_helm_test_passes_and_the_operator_reports_on_itself(release):
    assert "Succeeded" in release.helm("test", "--timeout=2m")
    metrics = release.kube(
        "get", "--raw", f"/api/v1/namespaces/{release.kube.name}/services/agentmesh-operator:9090/proxy/metrics"
    )
    assert 'agentmesh_reconciles_total{result="error"}' in metrics
    assert "agentmesh_reconcile_seconds_bucket" in metrics
    assert all("message" in json.loads(line) for line in release.kube("logs", OPERATOR).splitlines())
    assert "The routes out" in release.kube("explain", "agent.spec.canCall")


def test_the_operator_may_not_do_more_than_it_needs(release):
    account = f"--as=system:serviceaccount:{release.kube.name}:agentmesh-operator"
    run("kubectl", "auth", "can-i", "patch", "deployments", account)
    for verb, resource in [("create", "pods"), ("patch", "agents"), ("patch", "configmaps"), ("create", "roles")]:
        with pytest.raises(CommandFailed, match="no"):
            run("kubectl", "auth", "can-i", verb, resource, account)


def test_what_one_object_can_show_is_refused_at_apply(kube):
    refusals = [
        ("Agent", "a", {"url": "http://a/", "a2a": "http://b/"}, "set only one of"),
        ("Agent", "a", {"url": "http://a/", "image": "i"}, "remove image"),
        ("Agent", "a", {"command": ["serve"]}, "add image"),
        ("Agent", "a", {"handler": "a:b"}, "handler needs its code"),
        ("Agent", "a", {"timeout": "soon"}, "spec.timeout"),
        ("Agent", "a", {"yields": {"n": "float"}}, "spec.yields.n"),
        ("Agent", "a", {"can_call": []}, "unknown field .*can_call"),
        ("Agent", "a", {"canCall": [{"agent": "b", "condition": False}]}, "must be of type string"),
        ("Agent", "a", {"env": [{"name": "A", "value": 1}]}, "must be of type string"),
        ("Agent", "a", {"podTemplate": {"spec": {"containers": [{"image": "i"}]}}}, "name"),
        ("Agent", "a.b", {}, "set spec.name"),
        ("AgentMesh", "1st", {}, "must be a letter"),
    ]
    for kind, name, spec, message in refusals:
        spec = spec | ({"mesh": "desk"} if kind == "Agent" else {})
        with pytest.raises(CommandFailed, match=message):
            kube.apply({"apiVersion": "agentmesh.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
