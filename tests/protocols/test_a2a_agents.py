"""`a2a:` agents, against the SDK's server."""

import json
import signal
import socket

import pytest

from agentmesh.bus.log import Log
from agentmesh.local.ports import free_port
from tests.protocols.servers import script
from tests.support.client import eventually
from tests.support.mesh import inline, running

TOKEN = "remote-4f9a1c7e2b8d4a6f"


@pytest.fixture(scope="module")
def bystander():
    """Where one card says that its agent is."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


@pytest.fixture(scope="module")
def remote(bystander):
    with script("remote_agent.py", bystander.getsockname()[1]) as http:
        yield http


@pytest.fixture(scope="module")
def mesh(remote, tmp_path_factory):
    def at(path, **fields):
        return {"a2a": f"{remote.base_url}/{path}", "token": {"env": "REMOTE_TOKEN"}, "retries": 1} | fields

    agents = {name: at(name) for name in ("plain", "rest", "old", "wordy", "elsewhere", "nonsense", "cardless")} | {
        "typed": at("plain/.well-known/agent-card.json", yields={"n": "integer"}),
        "old_nonsense": at("old_nonsense"),
        "slow": at("plain", timeout=6),  # Its task must have begun by then.
        "mute": at("nonsense", timeout=0.3),
        "tokenless": at("plain", token={"env": "NO_SUCH_TOKEN"}),
        "down": {"a2a": f"http://127.0.0.1:{free_port()}", "queue_timeout": 0.3},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REMOTE_TOKEN", TOKEN)
        with inline({"agents": agents}, tmp_path_factory.mktemp("remotes"), {}) as mesh:
            yield mesh


def starts(remote, run):
    return [event for event in remote.get("/seen").json() if event.get("message", "").startswith(run["run_id"])]


def was_canceled(remote, run):
    return {"event": "cancel", "task": starts(remote, run)[0]["task"]} in remote.get("/seen").json()


def held(mesh, remote, agent="plain"):
    """A run whose remote task is recorded, and goes on until it is released."""
    run = mesh.run({"do": "hold"}, wait="none", agent=agent)

    async def memo(bus):
        return (await Log(bus.store).position(run["run_id"])).state.active[1].memo

    assert eventually(lambda: mesh.on_bus(memo)) == starts(remote, run)[0]["task"]
    return run


def released(mesh, remote, run):
    return eventually(lambda: remote.post("/release") and (now := mesh.read(run))["ended_at"] and now)


@pytest.mark.parametrize("agent", ["plain", "rest", "old"])
def test_the_tasks_artifacts_are_the_output_with_whole_numbers_whole(mesh, agent):
    sent = {"do": "echo", "n": 7, "deep": [{"m": 3, "x": 0.5}]}
    got = mesh.send(agent, sent)["response"]
    assert got == sent
    assert type(got["n"]) is type(got["deep"][0]["m"]) is int


@pytest.mark.parametrize(
    ("given", "n"), [({"do": "echo", "n": 7}, 7), ({"n": 2**53 + 1}, 2**53 + 1), ({"do": "say", "text": '{"n": 3}'}, 3)]
)
def test_an_integer_yield_is_met_exactly(mesh, given, n):
    assert repr(mesh.run(given, agent="typed")["result"]) == repr({"typed": {"n": n}})


def test_a_large_integer_from_an_agent_of_the_older_protocol_keeps_its_digits(mesh):
    said = {"kind": "message", "messageId": "m", "role": "agent", "parts": [{"kind": "data", "data": {"n": 2**53 + 1}}]}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "result": said})
    assert mesh.send("old_nonsense", {"do": "answer", "status": 200, "body": body})["response"] == {"n": 2**53 + 1}


def test_text_goes_and_comes_as_text(mesh):
    assert mesh.send("plain", {"do": "say", "text": "hello"})["response"] == {"text": "hello"}
    assert mesh.send("wordy", {"text": "hello"})["response"] == {"text": "hello"}
    assert mesh.send("wordy", {"n": 1})["response"] == {"text": '{"n":1}'}


def test_the_session_the_trace_and_the_token_reach_the_remote(mesh, remote):
    headers = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    body = {"agent": "plain", "input": {"do": "echo"}, "session_id": "s1"}
    (start,) = starts(remote, mesh.http.post("/v1/runs", json=body, headers=headers).json())
    assert (start["context"], start["authorization"]) == ("s1", f"Bearer {TOKEN}")
    assert start["traceparent"].startswith(f"00-{'a' * 32}-")


def test_a_card_cannot_send_the_token_or_the_payload_elsewhere(mesh, bystander):
    assert mesh.send("elsewhere", {"do": "echo"})["status"] == "delivered"
    with pytest.raises(BlockingIOError):
        bystander.accept()


@pytest.mark.parametrize(
    ("state", "said"), [("FAILED", "failed"), ("REJECTED", "was rejected"), ("INPUT_REQUIRED", "asks for more input")]
)
def test_a_task_that_does_not_complete_fails_its_step_once(mesh, remote, state, said):
    sent = mesh.send("plain", {"do": "stop", "state": f"TASK_STATE_{state}"})
    assert sent["status"] == "handler_error"
    assert f"its task {said}" in sent["error"]
    assert "sorry, Bearer [key]" in sent["error"]
    assert len(starts(remote, sent)) == 1


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (200, "<html>", "is not JSON"),
        (200, [1], "no usable A2A answer"),
        (200, {"jsonrpc": "2.0", "id": 1, "result": {}}, "no usable A2A answer"),
        (200, {"jsonrpc": "2.0", "id": 1, "result": {"task": {}}}, "needs an id"),
        (200, {"jsonrpc": "2.0", "id": 1, "result": {"task": {"id": "t"}}}, "no state"),
        (200, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "no such parcel"}}, "no such parcel"),
        (307, "", "it answered 307"),
        (401, f"wrong: {TOKEN}", "it answered 401: wrong: [key]"),
        (503, "later", "it answered 503"),
    ],
)
def test_nonsense_is_a_handler_error_that_says_what_came(mesh, status, body, said):
    sent = mesh.send("nonsense", {"do": "answer", "status": status, "body": body})
    assert sent["status"] == "handler_error"
    assert said in sent["error"]


@pytest.mark.parametrize(
    ("agent", "outcome", "said"),
    [
        ("cardless", "handler_error", "no card at /cardless/.well-known/agent-card.json: it answered 404"),
        ("tokenless", "handler_error", "$NO_SUCH_TOKEN is not set"),
        ("nonsense", "handler_error", "over the limit"),
        ("down", "undeliverable", "queue_timeout"),
    ],
)
def test_a_remote_that_cannot_be_used_has_a_named_outcome(mesh, agent, outcome, said):
    sent = mesh.send(agent, {"do": "flood"})
    assert sent["status"] == outcome
    assert said in sent["error"]


def test_a_remote_that_never_answers_times_out(mesh):
    assert mesh.send("mute", {"do": "stall"})["status"] == "timeout"


def test_a_task_is_canceled_when_its_step_times_out(mesh, remote):
    sent = mesh.send("slow", {"do": "hold"})
    assert sent["status"] == "timeout"
    eventually(lambda: was_canceled(remote, sent))


def test_a_task_is_canceled_with_its_run(mesh, remote):
    run = held(mesh, remote)
    mesh.post(f"/v1/runs/{run['run_id']}/cancel")
    eventually(lambda: was_canceled(remote, run))


def test_a_task_is_waited_for_through_its_servers_troubles(mesh, remote):
    run = held(mesh, remote)
    remote.post("/faults", json=[[503, "later"]] * 3)
    eventually(lambda: remote.post("/faults", json=[]).json() == 0)
    assert released(mesh, remote, run)["status"] == "completed"
    assert len(starts(remote, run)) == 1


def test_a_task_that_its_server_has_lost_is_started_again(mesh, remote):
    run = held(mesh, remote)
    remote.post("/faults", json=[[200, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32001, "message": "gone"}}]])
    eventually(lambda: len(starts(remote, run)) == 2)
    assert released(mesh, remote, run)["status"] == "completed"


def test_a_task_outlives_a_stop_and_a_crash_of_its_sidecar(remote, tmp_path):
    with running({"agents": {"plain": {"a2a": f"{remote.base_url}/plain"}}}, tmp_path) as mesh:
        kept, unwanted = held(mesh, remote), held(mesh, remote)
        mesh.kill("plain.0.sidecar", signal.SIGINT)
        eventually(lambda: all(mesh.read(run)["steps"][0]["resumed"] for run in (kept, unwanted)))
        mesh.kill("plain.0.sidecar")
        mesh.post(f"/v1/runs/{unwanted['run_id']}/cancel")
        eventually(lambda: was_canceled(remote, unwanted))
        assert released(mesh, remote, kept)["result"] == {"plain": {"do": "hold"}}
        assert len(starts(remote, kept)) == 1


def test_one_mesh_calls_another_and_waits_for_its_approver(tmp_path_factory, monkeypatch):
    inner = {"agents": {"boss": {"agent_type": "human", "yields": {"limit": "integer"}}}}
    with inline(inner, tmp_path_factory.mktemp("inner"), {}) as inner:
        monkeypatch.setenv("INNER_TOKEN", inner.token)
        agent = {"a2a": inner.url, "token": {"env": "INNER_TOKEN"}, "yields": {"limit": "integer"}}
        with inline({"agents": {"inner": agent}}, tmp_path_factory.mktemp("outer"), {}) as outer:
            run = outer.run({"amount": 5}, wait="none", agent="inner")
            (approval,) = eventually(lambda: inner.approver.get("/v1/approvals").json()["items"])
            assert approval["input"] == {"amount": 5}
            inner.approve(approval, {"limit": 9})
            assert outer.read(run, wait="end")["result"] == {"inner": {"limit": 9}}
