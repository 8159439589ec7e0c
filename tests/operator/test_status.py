import pytest

from agentmesh_operator import changes, plan
from agentmesh_operator.report import report
from agentmesh_operator.status import Held, deployment_health, event_for
from tests.operator.builders import declare, resource

PROGRAM = {"image": "user:1"}
CALLS_B = PROGRAM | {"canCall": [{"agent": "b"}]}
REFUSED = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}
OVERDUE = {"type": "Progressing", "status": "False", "message": "timed out"}


def deployment(wanted=2, **status):
    base = {"observedGeneration": 1, "replicas": wanted, "updatedReplicas": wanted, "readyReplicas": wanted}
    return resource("Deployment", "d", {"replicas": wanted}) | {"status": base | status}


LIVE = {("Deployment", f"desk-{name}"): deployment() for name in ("gateway", "a", "b")}


def statuses(declared, live=LIVE, now="then"):
    try:
        outcome = plan.valid_mesh(declared)
    except Held as held:
        outcome = held
    return {target["metadata"]["name"]: status for target, status in report(declared, outcome, live, now)}


def true_condition(status):
    (found,) = [condition for condition in status["conditions"] if condition["status"] == "True"]
    return found


def carry(written, declared):
    for target in declared.objects:
        target["status"] = written.get(target["metadata"]["name"], {})
    return declared


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (deployment(), "Ready Available"),
        (deployment(readyReplicas=1), "Ready Available"),
        (deployment(readyReplicas=0), "Reconciling PodsNotReady"),
        (deployment(0), "Ready ScaledToZero"),
        (deployment(observedGeneration=0), "Reconciling RollingOut"),
        (deployment(replicas=3, updatedReplicas=1), "Reconciling RollingOut"),
        (deployment(readyReplicas=1, conditions=[REFUSED]), "Ready Available"),
        (deployment(readyReplicas=0, conditions=[REFUSED]), "Stalled RolloutFailed"),
        (deployment(updatedReplicas=1, conditions=[OVERDUE]), "Stalled RolloutFailed"),
    ],
)
def test_health_follows_the_deployment(seen, expected):
    health = deployment_health(seen)
    assert f"{health.state} {health.reason}" == expected


def test_a_mesh_is_ready_only_with_all_its_parts():
    declared = declare(a=CALLS_B, b=PROGRAM)
    assert true_condition(statuses(declared)["desk"])["type"] == "Ready"
    for part in LIVE:
        assert true_condition(statuses(declared, LIVE | {part: deployment(readyReplicas=0)})["desk"])["type"] != "Ready"


def test_a_second_look_changes_nothing():
    first = statuses(declare(a=CALLS_B, b=PROGRAM))
    declared = carry(first, declare(a=CALLS_B, b=PROGRAM))
    assert statuses(declared, now="later") == first
    assert event_for(declared.owner, first["desk"], "later") is None


def test_an_invalid_edit_names_its_field_and_keeps_the_revision():
    good = statuses(declare(a=CALLS_B, b=PROGRAM))
    edited = carry(good, declare(a=PROGRAM | {"canCall": [{"agent": "b", "condition": "n >"}]}, b=PROGRAM, c=PROGRAM))
    bad = statuses(edited)
    assert {name: true_condition(status)["reason"] for name, status in bad.items()} == {
        "desk": "InvalidMesh",
        "a": "InvalidMesh",
        "b": "Available",
        "c": "MeshHeld",
    }
    assert "agents.a.canCall[0].condition" in true_condition(bad["desk"])["message"]
    assert bad["desk"]["revision"] == good["desk"]["revision"]
    assert event_for(edited.owner, bad["desk"], "now")["type"] == "Warning"


def test_two_objects_with_one_agent_name_stall_the_mesh():
    condition = true_condition(statuses(declare(a=PROGRAM, b=PROGRAM | {"name": "a"}))["desk"])
    assert condition["type"] == "Stalled"
    assert "the Agents a and b" in condition["message"]


@pytest.mark.parametrize(
    ("stamps", "live", "waits"),
    [
        pytest.param({"new/3": 2}, {}, True, id="first apply, under way"),
        pytest.param({"old/3": 2, "new/3": 1}, {"old/3": 3}, True, id="edit under way"),
        pytest.param({"old/3": 3, "new/4": 1}, {"old/3": 3}, True, id="a new agent comes first"),
        pytest.param({"old/3": 2, "new/2": 1}, {"old/3": 1, "new/2": 2}, True, id="rollback under way"),
        pytest.param({"new/3": 3}, {"old/3": 3}, False, id="whole"),
        pytest.param({"old/3": 1, "new/2": 2}, {"old/3": 3}, False, id="an agent is left over"),
        pytest.param({"old/3": 2}, {"old/3": 3}, False, id="an agent was deleted by hand"),
        pytest.param({"junk": 1, "x/": 1}, {}, False, id="not a stamp"),
    ],
)
def test_a_stamped_change_waits_for_all_its_objects(stamps, live, waits):
    assert bool(changes.unfinished(stamps, live)) == waits


def test_scaling_does_not_restart_the_wait_for_a_change_to_settle():
    plain, scaled, edited = (declare(a=PROGRAM | more).objects for more in ({}, {"replicas": 4}, {"retries": 1}))
    assert changes.fingerprint(plain) == changes.fingerprint(scaled) != changes.fingerprint(edited)
