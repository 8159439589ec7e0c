"""The gateway is killed just after an append. No queued message brings the event again, and no caller repeats it."""

from contextlib import suppress

import httpx
import pytest

from agentmesh.bus.streams import Stream
from agentmesh.routing.ids import derived_run_id
from tests.support.client import eventually
from tests.support.steering import request_of, statuses

pytestmark = pytest.mark.outside
MESH = """
entry: boss
manager: {escalate_to: boss}
agents:
  boss: {url: URL}
  signer: {agent_type: human, can_call: [{agent: boss}]}
  hasty: {agent_type: human, timeout: 0.2}
"""


@pytest.fixture(scope="module")
def mesh(crashable):
    return crashable(MESH)


def crash(mesh, part, action):
    with mesh.crashes.at("gateway", "after", "log", holding=f'"type":"{part}"'), suppress(httpx.TransportError):
        action()
    mesh.ready()


def test_a_start_is_dispatched(mesh, service):
    crash(mesh, "started", lambda: mesh.run(agent="boss", idempotency_key="k", session_id="s", wait="none"))
    run = mesh.read(derived_run_id("run", "k"), wait="end")
    assert (run["status"], len(service.calls_of(run, "boss"))) == ("completed", 1)
    assert mesh.get("/v1/sessions/s")["input"] == {}


def test_a_cancel_withdraws_its_request(mesh):
    run = mesh.run(agent="signer")
    crash(mesh, "canceled", lambda: mesh.post(f"/v1/runs/{run['run_id']}/cancel"))
    assert mesh.read(run)["status"] == "canceled"
    # Not through the list, which would clear the row away it
    eventually(lambda: not mesh.on_bus(lambda bus: bus.store.counts(Stream.APPROVALS)))


def test_an_answer_is_followed_by_its_step(mesh, service):
    run = mesh.run(agent="signer")
    request = request_of(mesh, run)
    crash(mesh, "finished", lambda: mesh.approve(request, {"signed": True}))
    assert mesh.approve(request, {"signed": False}).status_code == 409
    assert mesh.read(run, wait="end")["result"] == {"boss": {"signed": True}}
    assert len(service.calls_of(run, "boss")) == 1


def test_a_timer_is_followed_by_its_escalation(mesh, service):
    crash(mesh, "stepended", lambda: mesh.run(agent="hasty", idempotency_key="t", wait="none"))
    run = mesh.read(derived_run_id("run", "t"), wait="end")
    assert statuses(mesh, run) == [("hasty", "timeout"), ("boss", "delivered")]
    assert len(service.calls_of(run, "boss")) == 1
