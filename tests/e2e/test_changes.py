import time

import pytest

from tests.e2e.kube import eventually
from tests.e2e.meshes import FRONT, IDLE, PERSON, UNSCHEDULED, WORK, gateway, idle, new_revision, revision, start, to

pytestmark = pytest.mark.e2e
MESH = "agentmesh/desk"


def condition(text):
    return {"canCall": [{"agent": "work", "condition": text}]}


def test_route_edits_restart_nothing_and_a_bad_one_leaves_the_last_good_revision_serving(kube):
    start(kube, front=FRONT | to("work", "n > 5"), work=WORK)
    pods = kube.versions("pods", "uid")
    with gateway(kube) as desk:
        assert list(desk.run({"n": 3})["result"]) == ["front"]
        with new_revision(kube):
            kube.patch("agent/desk-front", spec=condition("n > 1") | {"concurrency": 2})
        eventually(lambda: list(desk.run({"n": 3})["result"]) == ["work"])
        assert kube.versions("pods", "uid") == pods

        good = revision(kube)
        kube.patch("agent/desk-front", spec=condition("n >"))
        assert "agents.front.canCall[0].condition" in kube.becomes(MESH, "Stalled")["message"]
        eventually(lambda: "InvalidMesh" in kube("get", "events", "--field-selector=type=Warning"))
        kube("delete", "deployment/desk-work")
        assert list(desk.run({"n": 3})["result"]) == ["work"]
        assert revision(kube) == good

    kube.patch("agent/desk-front", spec=condition("n > 1"))
    kube.becomes(MESH, "Ready")


def test_objects_may_come_in_any_order_and_half_a_change_does_not_go_live(kube):
    mesh, a, b = idle(a=IDLE | to("b"), b=IDLE)
    kube.apply(a)
    kube.becomes("agent/desk-a", "MeshNotFound")
    kube.apply(mesh)
    assert "2 of the 3" in kube.becomes(MESH, "ChangeIncomplete")["message"]
    assert not kube.get("deployments")
    with new_revision(kube):
        kube.apply(b)

    # Every state on the way is a valid mesh.
    mesh, a, b = idle(a=IDLE | to("b", "n > 1") | {"env": [{"name": "A", "value": "1"}]}, b=IDLE | {"retries": 0})
    before = revision(kube), kube.versions("deployments", "generation")
    kube.apply(a, mesh)
    kube.becomes(MESH, "ChangeIncomplete")
    assert (revision(kube), kube.versions("deployments", "generation")) == before
    with new_revision(kube):
        kube.apply(b)


def test_a_change_that_kubernetes_would_refuse_is_not_begun(kube):
    with new_revision(kube):
        kube.apply(*idle(a=IDLE | to("b"), b=IDLE))
    before = revision(kube), kube.versions("deployments", "generation")
    typo = {"env": [{"name": "A", "vaule": "1"}]}
    kube.apply(*idle(a=IDLE | to("b", "n > 1") | {"env": [{"name": "A", "value": "1"}]}, b=IDLE | typo))
    assert "vaule" in kube.becomes(MESH, "Refused")["message"]
    assert (revision(kube), kube.versions("deployments", "generation")) == before


def test_a_secret_or_an_image_rolls_only_its_users(kube):
    program = {"image": "example.test/program:1", **UNSCHEDULED}
    volume = {"volumes": [{"name": "v", "secret": {"secretName": "dummy"}}], **UNSCHEDULED["pod_template"]["spec"]}
    agents = {
        "key": program | {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "dummy", "key": "a"}}}]},
        "all": program | {"env_from": [{"secretRef": {"name": "dummy"}}]},
        "volume": program | {"pod_template": {"spec": volume}},
        "none": program,
    }
    kube.apply(*idle(**agents))
    assert 'Secret "dummy"' in kube.becomes(MESH, "MissingInput")["message"]
    with new_revision(kube):
        kube("create", "secret", "generic", "dummy", "--from-literal=a=1")

    def rollouts():
        owners = [each["metadata"]["ownerReferences"][0]["name"] for each in kube.get("replicasets")]
        return {name.removeprefix("desk-"): owners.count(name) - 1 for name in owners}

    eventually(lambda: rollouts() == dict.fromkeys([*agents, "gateway"], 0))
    kube.patch("secret/dummy", stringData={"a": "2"})
    eventually(lambda: rollouts() == {"key": 1, "all": 1, "volume": 1, "none": 0, "gateway": 0}, 45)
    kube("label", "secret/dummy", "new=label")
    kube.patch("agent/desk-none", spec={"image": "example.test/program:2"})
    eventually(lambda: rollouts()["none"])
    assert rollouts() == {"key": 1, "all": 1, "volume": 1, "none": 1, "gateway": 0}


def test_a_removed_agent_stays_until_its_runs_have_ended(kube):
    start(kube, boss=PERSON | to("work"), work=WORK)
    with gateway(kube) as desk:
        desk.run({})
        (approval,) = desk.approvals()
        with new_revision(kube):
            kube.patch("agent/desk-boss", spec={"canCall": []})
            kube("delete", "agent/desk-work")
        time.sleep(16)  # past the time for which any replaced revision is kept
        assert list(desk.approve(approval)["result"]) == ["work"]
    eventually(lambda: not kube.exists("deployment/desk-work"))
