"""Runs that wait for a person outlast restarts and changes of the mesh."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from agentmesh.bus.streams import Stream
from agentmesh.gateway.app import run_gateway
from agentmesh.local.ports import free_port, is_ready
from agentmesh.process import Stop
from agentmesh.settings import GatewaySettings
from tests.support.client import MeshClient, background_loop, eventually
from tests.support.crashing import crashing
from tests.support.mesh import running
from tests.support.steering import Service, make_live, request_of

JOIN = """
agents:
  s: {url: URL, can_call: [{agent: a}, {agent: signer}]}
  a: {url: URL, can_call: [{agent: j}]}
  signer: {agent_type: human, can_call: [{agent: j}]}
  j: {url: URL, wait_for: a AND signer}
"""
CHANGING = """
entry: signer
agents:
  signer: {agent_type: human, yields: {%(name)s: boolean}, can_call: [{agent: %(name)s, condition: %(name)s}]}
  %(name)s: {url: %(url)s}
  probe: {agent_type: human}
"""


@pytest.fixture
def service():
    with Service() as service:
        yield service


@contextmanager
def another_gateway(mesh):
    settings = GatewaySettings(mesh=mesh.name, nats_url=mesh.nats_url, token="t", approver_token="a", port=free_port())
    with background_loop() as call, ThreadPoolExecutor() as pool:
        other, stop = MeshClient(call), Stop()
        other.connect(mesh.name, f"http://127.0.0.1:{settings.port}", "t", "a", mesh.nats_url)
        pool.submit(call, run_gateway(settings, stop))

        async def halt():
            stop.now()

        try:
            eventually(lambda: call(is_ready(settings.port)))
            yield other
        finally:
            call(halt())


def test_a_half_filled_join_and_its_request_outlast_a_crash_and_a_restart_of_everything(tmp_path, service):
    with crashing(tmp_path) as crashes, running(JOIN.replace("URL", service.url), tmp_path) as mesh:
        # Its arrival is recorded but not acknowledged, so it comes again.
        with crashes.at("a", "before", "ack"):
            run = mesh.run({"n": 1}, session_id="kept")
        request = request_of(mesh, run)
        eventually(lambda: not mesh.on_bus(lambda bus: bus.store.counts(Stream.WORK)))
        mesh.kill("nats")
        mesh.restart()
        assert (mesh.read(run)["status"], service.calls_of(run, "j")) == ("waiting", [])
        with another_gateway(mesh) as other:
            assert request_of(other, run) == request
            assert other.approve(request, {"signed": True}).is_success
        assert mesh.read(run, wait="end")["status"] == "completed"
        (joined,) = service.calls_of(run, "j")
        assert joined["input"]["upstream_yields"] == {"a": {"n": 1}, "signer": {"signed": True}}
        assert len(service.calls_of(run, "a")) == 1
        # A session is written just after the log.
        eventually(lambda: mesh.get("/v1/sessions/kept")["agents"].keys() == {"s", "a", "signer", "j"})


def test_a_run_keeps_its_revision_and_a_removed_agent_stays_until_it_ends(tmp_path, service):
    with running(CHANGING % {"name": "old", "url": service.url}, tmp_path) as mesh:
        before = mesh.run()
        make_live(mesh, CHANGING % {"name": "new", "url": service.url}, probe="probe")
        after = mesh.run()
        mesh.restart()
        assert mesh.read(before)["revision"] != mesh.read(after)["revision"]
        assert mesh.http.post("/v1/runs", json={"agent": "old", "input": {}}).status_code == 404
        for run, name, other in [(after, "new", "old"), (before, "old", "new")]:
            assert "old.0.sidecar" in mesh.pids
            assert mesh.approve(request_of(mesh, run), {other: True}).status_code == 422
            assert mesh.approve(request_of(mesh, run), {name: True}).is_success
            assert mesh.read(run, wait="end")["result"] == {name: {name: True}}

        def is_gone_without_the_probes():
            # After a restart, the list may lack some at first.
            for probing in mesh.get("/v1/runs", status="waiting")["items"]:
                mesh.post(f"/v1/runs/{probing['run_id']}/cancel")
            return "old.0.sidecar" not in mesh.pids

        eventually(is_gone_without_the_probes)
