"""What ends a wait, a gate's patience or a run: replies, timeouts, cancels and max_steps."""

import pytest

from agentmesh.bus.streams import Stream
from tests.support.client import eventually
from tests.support.mesh import inline
from tests.support.steering import Held, echo, statuses

MESH = """
max_steps: 12
agents:
  front: {can_call: [{agent: quick, call_immediately: true}, {agent: slow}]}
  dual: {communication_type: dual, can_call: [{agent: slow, call_immediately: true}]}
  quick: {}
  slow: {concurrency: 1, can_call: [{agent: last}]}
  last: {}
  fork: {can_call: [{agent: prompt}, {agent: tardy, condition: not signed}, {agent: signer, condition: signed}]}
  prompt: {can_call: [{agent: join, condition: not signed}, {agent: signed_join, condition: signed}]}
  tardy: {can_call: [{agent: join}]}
  join: {wait_for: prompt AND tardy, wait_for_timeout: 0.3}
  signer: {agent_type: human, can_call: [{agent: signed_join}]}
  signed_join: {wait_for: prompt AND signer, wait_for_timeout: 0.1}
  spin: {can_call: [{agent: spin, condition: "again"}]}
"""
held = Held()


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    agents = dict.fromkeys(["front", "dual", "quick", "last", "fork", "prompt", "join", "signed_join", "spin"], echo)
    with inline(MESH, tmp_path_factory.mktemp("waits"), agents | {"slow": held.handle, "tardy": held.handle}) as mesh:
        yield mesh


def cancel(mesh, run, **body):
    return mesh.http.post(f"/v1/runs/{run['run_id']}/cancel", json=body)


def test_the_three_waits(mesh):
    run = mesh.run({"n": 1}, agent="front", wait="none")
    assert (run["status"], run["reply"]) == ("running", None)
    replied = mesh.read(run, wait="reply")
    assert (replied["status"], replied["reply"]) == ("running", {"front": {"n": 1}, "quick": {"n": 1}})
    held.release(run)
    ended = mesh.read(run, wait="end")
    assert (ended["status"], ended["reply"]) == ("completed", replied["reply"])
    assert ended["result"] == {"quick": {"n": 1}, "last": {"n": 1}}


def test_a_dual_agent_replies_while_its_routes_are_at_work(mesh):
    run = mesh.run({"n": 1}, agent="dual", wait="reply")
    assert (run["status"], run["reply"]) == ("running", {"dual": {"n": 1}})
    held.release(run)
    assert mesh.read(run, wait="end")["result"] == {"last": {"n": 1}}


def test_a_gate_fires_at_its_timeout_and_drops_what_comes_later(mesh):
    run = mesh.run({"signed": False}, agent="fork", wait="none")
    ((_, joined, _),) = eventually(lambda: mesh.calls_of(run, "join"))
    assert (list(joined["upstream_yields"]), joined["upstream_pending"]) == (["prompt"], ["tardy"])
    held.release(run)
    assert mesh.read(run, wait="end")["status"] == "completed"
    assert len(mesh.calls_of(run, "join")) == 1


def test_a_gates_timeout_never_stands_in_for_a_person(mesh):
    run = mesh.run({"signed": True}, agent="fork")
    eventually(lambda: not mesh.on_bus(lambda bus: bus.store.counts(Stream.TIMERS, "100")))
    assert mesh.read(run, wait="end")["status"] == "waiting"
    assert not mesh.calls_of(run, "signed_join")
    mesh.approve(*mesh.approvals(run), {})
    assert mesh.read(run, wait="end")["status"] == "completed"
    assert mesh.calls_of(run, "signed_join")[0][1]["upstream_yields"].keys() == {"prompt", "signer"}


def test_cancel_reaches_a_call_in_progress_and_a_queued_step(mesh):
    calling = mesh.run(agent="slow", wait="none")
    eventually(lambda: mesh.calls_of(calling))
    queued = mesh.run(agent="slow", wait="none")
    for run in (queued, calling):
        answer = cancel(mesh, run, reason="not needed").json()
        assert (answer["status"], answer["error"]) == ("canceled", "not needed")
    eventually(lambda: calling["run_id"] in held.interrupted)
    eventually(lambda: not mesh.on_bus(lambda bus: bus.store.counts(Stream.WORK)))
    assert not mesh.calls_of(queued)
    assert statuses(mesh, queued) == statuses(mesh, calling) == [("slow", "canceled")]


def test_cancel_can_be_repeated_but_leaves_an_ended_run_alone(mesh):
    waiting = mesh.run(agent="signer")
    assert [cancel(mesh, waiting).status_code for _ in range(2)] == [200, 200]
    ended = mesh.run(agent="quick")
    assert cancel(mesh, ended).status_code == 409
    assert mesh.read(ended)["status"] == "completed"


def test_max_steps_ends_a_loop(mesh):
    run = mesh.run({"again": True}, agent="spin")
    assert (run["status"], len(mesh.calls_of(run))) == ("failed", 12)
    assert "max_steps" in run["error"]
