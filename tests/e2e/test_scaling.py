import re

import pytest

from tests.e2e.kube import eventually
from tests.e2e.meshes import IDLE, WORK, gateway, idle, new_revision, start
from tests.e2e.services import serve

pytestmark = pytest.mark.e2e
AGENT = "agent/desk-work"
NEVER_PULL = {"spec": {"containers": [{"name": "agent", "imagePullPolicy": "Never"}]}}


@pytest.mark.parametrize("scaled", [AGENT, "deployment/desk-work"])
def test_a_count_that_was_set_from_outside_is_kept(kube, scaled):
    def apply(retries):
        with new_revision(kube):
            kube.apply(*idle(work=IDLE | {"retries": retries, "env": [{"name": "A", "value": str(retries)}]}))

    apply(0)
    for retries, count in enumerate((5, 0), start=3):
        kube("scale", scaled, f"--replicas={count}")
        apply(retries)
        assert kube.get("deployment/desk-work")["spec"]["replicas"] == count
    scale = kube("get", AGENT, "--subresource=scale", "-o", "jsonpath={.status.selector}")
    assert "agentmesh.dev/agent=work" in scale


def test_work_waits_at_zero_and_the_status_follows_the_pods(kube):
    def ready_replicas():
        return kube.get(AGENT)["status"]["readyReplicas"]

    start(kube, work=WORK | {"replicas": 0})
    assert kube.condition(AGENT)["reason"] == "ScaledToZero"
    with gateway(kube) as desk:
        waiting = [desk.run({}, wait="none")["run_id"] for _ in range(3)]
        eventually(lambda: desk.metric("agentmesh_queue_depth", 'agent="work"') == 3)
        kube("scale", AGENT, "--replicas=2")
        assert {desk.ended(run)["status"] for run in waiting} == {"completed"}
        eventually(lambda: ready_replicas() == 2)

        # With no room for new pods, those that are deleted stay missing.
        kube("create", "quota", "full", "--hard=pods=0")
        eventually(lambda: kube.get("quota/full")["status"]["hard"])  # It binds only once it has a status.
        first, second = (pod["metadata"]["name"] for pod in kube.pods("agentmesh.dev/agent=work"))
        kube("delete", "pod", first, "--wait=false")
        eventually(lambda: ready_replicas() == 1)
        assert kube.condition(AGENT)["type"] == "Ready"
        kube("delete", "pod", second, "--wait=false")
        eventually(lambda: ready_replicas() == 0)
        assert "quota" in kube.becomes(AGENT, "RolloutFailed")["message"]
        kube("delete", "quota", "full")
        kube("scale", AGENT, "--replicas=1")
        kube.becomes(AGENT, "Ready")

        kube.patch(AGENT, spec={"image": "example.test/absent:1", "podTemplate": NEVER_PULL})
        eventually(lambda: "1 old pods" in kube.condition(AGENT)["message"])
        kube.becomes("agentmesh/desk", "Reconciling")
        assert desk.run({})["status"] == "completed"


def test_a_pod_that_is_deleted_as_it_starts_does_not_linger(kube):
    kube.apply(*idle(work={"url": "http://idle/", "resources": {"limits": {"cpu": 0.1}}}))  # so that it starts slowly
    pod = eventually(lambda: kube.pods("agentmesh.dev/agent=work"), pause=0.05)[0]["metadata"]["name"]
    kube("wait", f"pod/{pod}", "--for=jsonpath={.status.phase}=Running", "--timeout=90s")
    kube("delete", "pod", pod, "--timeout=90s")  # its grace period is 330 s


def test_a_rollout_under_load_loses_no_step_and_repeats_none(kube):
    def calls():
        return sorted(re.findall(r"call=(\w+)", kube("logs", "ledger")))

    serve(kube, "ledger", 8000, command=["python", "-m", "http.server"])
    kube("create", "secret", "generic", "word", "--from-literal=WORD=old")
    start(kube, work=WORK | {"concurrency": 3, "env_from": [{"secretRef": {"name": "word"}}]})
    with gateway(kube) as desk:
        slow = {name: desk.run({"ledger": name, "seconds": 20}, wait="none")["run_id"] for name in ("a", "b")}
        eventually(lambda: len(calls()) == 2)
        with desk.load(lambda number: {"ledger": number, "seconds": 0.3}) as quick:
            kube.patch("secret/word", stringData={"WORD": "new"})
            eventually(lambda: desk.run({})["result"]["work"]["word"] == "new")
            eventually(lambda: len(kube.get("pods", "-l", "agentmesh.dev/agent=work")) == 1)
        runs = {str(name): desk.ended(run) for name, run in (slow | quick).items()}
    assert {run["status"] for run in runs.values()} == {"completed"}
    eventually(lambda: len(calls()) >= len(runs))
    assert calls() == sorted(runs)
    assert runs["a"]["result"]["work"]["word"] == "old"
