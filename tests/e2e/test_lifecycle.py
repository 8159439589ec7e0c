import asyncio

import pytest

from tests.e2e.kube import eventually
from tests.e2e.meshes import IDLE, PERSON, WORK, gateway, idle, new_revision, revision, start, to
from tests.e2e.release import NATS, OPERATOR

pytestmark = pytest.mark.e2e
CHILDREN = "deployments,services,secrets,networkpolicies"


def test_drift_and_deleted_children_are_repaired(kube):
    with new_revision(kube):
        kube.apply(*idle(work=IDLE | {"replicas": 1}))
    children, spec = kube.versions(CHILDREN).keys(), kube.get("deployment/desk-work")["spec"]
    kube("set", "image", "deployment/desk-work", "sidecar=example.test/other:1")
    kube("scale", "deployment/desk-work", "--replicas=0")
    eventually(lambda: kube.get("deployment/desk-work")["spec"] == spec, 45)
    rules = kube.get("networkpolicy/desk-agent")["spec"]["ingress"]
    kube.patch("networkpolicy/desk-agent", spec={"ingress": [*rules, {}]})
    eventually(lambda: kube.get("networkpolicy/desk-agent")["spec"]["ingress"] == rules, 45)
    kube("delete", CHILDREN, "--all")
    eventually(lambda: kube.versions(CHILDREN).keys() == children, 45)


def test_objects_of_others_are_left_alone(kube):
    kube("create", "service", "clusterip", "desk-gateway", "--tcp=80")
    kube("create", "secret", "generic", "desk-gateway", "--from-literal=token=a", "--from-literal=approver-token=b")
    kube("create", "deployment", "lookalike", "--image=example.test/other:1", "--replicas=0")
    kube("label", "deployment/lookalike", "app.kubernetes.io/managed-by=agentmesh", "agentmesh.dev/mesh=desk")
    before = kube.versions("services,secrets")
    kube.apply(*idle(work=IDLE))
    assert 'Service "desk-gateway"' in kube.becomes("agentmesh/desk", "NameTaken")["message"]
    assert before.items() <= kube.versions("services,secrets").items()
    with new_revision(kube):
        kube("delete", "service/desk-gateway")
    kube("delete", "agentmesh/desk", "--cascade=foreground", "--timeout=60s")
    eventually(lambda: kube.versions("secrets") == {"Secret/desk-gateway": before["Secret/desk-gateway"]})
    assert kube.exists("deployment/lookalike")


async def test_credentials_reach_one_mesh_and_never_the_users_container(release, kube):
    kube.apply(*idle("other", work=IDLE))
    start(kube, work=WORK)
    eventually(lambda: revision(kube, "other"))
    for mesh in ("desk", "other"):
        streams, account = await release.streams_seen_with(kube.secret(f"{mesh}-nats")["nats.creds"])
        assert streams
        assert all(f"_{mesh}_" in name for name in streams)
        assert account.limits.max_storage == 2 << 30

    search = "import os, glob; print(list(os.environ), glob.glob('/var/run/[as]*/**', recursive=True))"
    in_sidecar, in_agent = (
        kube("exec", "deployment/desk-work", "-c", name, "--", "python", "-c", search) for name in ("sidecar", "agent")
    )
    assert "nats.creds" in in_sidecar
    assert "nats" not in in_agent.lower()
    assert "serviceaccount" not in in_agent


async def test_a_mesh_works_without_the_operator_and_comes_back_after_deletion(release, kube):
    async def is_ageing():
        streams, _ = await release.streams_seen_with(credentials)
        return any(stream.config.max_age for stream in streams.values())

    agents = {"boss": PERSON | to("work"), "work": WORK}
    start(kube, **agents)
    credentials = kube.secret("desk-nats")["nats.creds"]
    try:
        release.scale(OPERATOR, 0)
        with gateway(kube) as desk:
            desk.run({})
            assert desk.approve(*desk.approvals())["status"] == "completed"
            desk.run({"kept": True})
            (pending,) = desk.approvals()
        kube("delete", "agentmesh-all", "--all", "--timeout=30s")
        eventually(lambda: not kube.get(CHILDREN))
    finally:
        release.scale(OPERATOR, 1)
    async with asyncio.timeout(60):
        while not await is_ageing():
            await asyncio.sleep(0.5)

    start(kube, **agents)
    assert not await is_ageing()
    with gateway(kube) as desk:
        assert desk.approvals() == [pending]
        assert list(desk.approve(pending)["result"]) == ["work"]


def test_with_nats_down_edits_wait_and_deletions_finish(release, kube):
    kube.apply(*idle(work=IDLE), *idle("doomed", work=IDLE))
    eventually(lambda: revision(kube) and revision(kube, "doomed"))
    with new_revision(kube):
        try:
            release.scale(NATS, 0)
            kube("delete", "agentmesh/doomed", "--cascade=foreground", "--timeout=60s")
            kube.patch("agent/desk-work", spec={"retries": 0})
            kube.becomes("agentmesh/desk", "NatsUnavailable")
        finally:
            release.scale(NATS, 1)
    kube("delete", "namespace", kube.name, "--timeout=90s")
