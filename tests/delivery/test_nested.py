"""Calls that a handler makes through its sidecar."""

import pytest

from tests.delivery.processes import noted, obedient
from tests.support.client import eventually


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    agents = {
        "a": {"concurrency": 1, "retries": 0},
        "b": {"concurrency": 2, "retries": 0, "subscriptions": [{"topic": "news"}]},
        "sync": {"handler": "agents:forward", "retries": 0},
        "narrow": {"max_queued": 1},
        "raw": {"handler": "agents:by_hand", "concurrency": 1},
    }
    with obedient(tmp_path_factory.mktemp("nested"), **agents) as mesh:
        yield mesh


def calling(agent, data=None, key=None):
    return {"call": [[agent, key, data or {}]]}


def innermost(answer):
    answer = answer.get("response", answer)
    return innermost(answer["answers"][0]) if answer.get("answers") else answer


def test_a_call_inherits_the_correlation_id_and_session_and_names_its_sender(mesh):
    context = innermost(mesh.send("a", calling("b"), correlation_id="c-1", session_id="s-1"))["context"]
    assert [context[name] for name in ("agent", "sender", "correlation_id", "session_id")] == ["b", "a", "c-1", "s-1"]


def test_a_sync_handler_calls_without_await(mesh):
    assert mesh.send("sync", {"to": "b", "data": {}})["response"]["context"]["sender"] == "sync"
    failed = mesh.send("sync", {"to": "b", "data": {"failures": 1}})
    assert "DeliveryError: sync → b: handler_error" in failed["error"]


def test_gathered_calls_are_in_progress_together(mesh):
    orders = [["b", None, {"until": "together"}]] * 2 + [["nobody", None, {}]]
    send = mesh.send("a", {"call": orders}, wait="none", correlation_id="gather")
    eventually(lambda: len(noted(mesh, agent="b", correlation_id="gather")) == 2)
    (mesh.folder / "together").touch()
    answers = mesh.read(send, wait="end")["result"]["a"]["answers"]
    assert [answer.get("status") for answer in answers] == [None, None, "undeliverable"]


@pytest.mark.parametrize(
    ("key", "orders", "chain"),
    [
        (None, calling("a"), "a → a"),
        (None, calling("b", calling("a")), "a → b → a"),
        ("k", calling("b", calling("a", key="k")), "a → b → a"),
    ],
)
def test_a_cycle_is_refused(mesh, key, orders, chain):
    refusal = innermost(mesh.send("a", orders, key=key))
    assert refusal["status"] == "policy_rejected"
    assert f"cycle {chain} would" in refusal["error"]


def test_calls_nest_deeper_than_the_slots_up_to_a_limit(mesh):
    def nested(depth):
        return calling("a", nested(depth - 1), key=f"level-{depth}") if depth else {}

    assert innermost(mesh.send("a", nested(31)))["context"]["key"] == "level-1"
    assert "at most 32 deep" in innermost(mesh.send("a", nested(32)))["error"]


def test_a_call_is_part_of_accepted_work_and_so_passes_a_full_queue(mesh):
    mesh.send("narrow", {"until": "passed"}, wait="none")
    assert mesh.http.post("/v1/send", json={"agent": "narrow", "payload": {}}).status_code == 429
    assert innermost(mesh.send("a", calling("narrow")))["context"]["agent"] == "narrow"
    (mesh.folder / "passed").touch()


def test_two_full_agents_that_call_each_other_both_finish(mesh):
    sends = [
        mesh.send(agent, calling(other) | {"until": "crossing"}, wait="none")
        for agent, other in [("a", "b"), ("b", "a")] * 5
    ]
    (mesh.folder / "crossing").touch()
    results = [mesh.read(send, wait="end")["result"] for send in sends]
    assert [innermost(*result.values())["context"]["agent"] for result in results] == ["b", "a"] * 5


def test_slots_that_were_lent_come_back(mesh):
    mesh.send("a", {"call": [["b", None, {}]] * 3})
    sends = [mesh.send("a", {"sleep": 0.05}, wait="none", correlation_id="after") for _ in range(3)]
    for send in sends:
        mesh.read(send, wait="end")
    assert [call["mark"] for call in noted(mesh, None, correlation_id="after")] == ["began", "ended"] * 3


def test_a_call_ends_at_its_callers_deadline(mesh):
    mesh.send("a", calling("b"))  # so that no process spends the timeout on starting
    outer = mesh.send("a", calling("b", {"until": "never"}), timeout=5, correlation_id="deadline", wait="none")
    (inner,) = eventually(lambda: noted(mesh, "ended", agent="b", correlation_id="deadline"))
    # The two deadlines are one, so either the call's own sidecar or its caller's is first to end it.
    assert mesh.read(inner["run_id"], wait="end")["steps"][0]["status"] in ("timeout", "canceled")
    assert mesh.read(outer, wait="end")["ended_at"]


def test_a_cancel_reaches_every_level(mesh):
    orders = {"to": "a", "data": calling("b", {"until": "never"})}
    outer = mesh.send("sync", orders, wait="none", correlation_id="cancel")
    (inner,) = eventually(lambda: noted(mesh, agent="b", correlation_id="cancel"))
    mesh.post(f"/v1/runs/{outer['run_id']}/cancel")
    assert mesh.read(inner["run_id"], wait="end")["status"] == "canceled"
    assert eventually(lambda: len(noted(mesh, "ended", correlation_id="cancel")) == 2)


def test_a_handler_publishes_through_its_sidecar(mesh):
    (run,) = mesh.send("a", {"publish": "news"}, correlation_id="c-2")["response"]["runs"]
    context = mesh.read(run, wait="end")["result"]["b"]["context"]
    assert (context["sender"], context["topic"], context["correlation_id"]) == ("a", "news", "c-2")


def test_an_agent_that_names_no_step_still_gives_up_its_slot(mesh):
    answer = mesh.send("raw", {"method": "POST", "url": "/v1/send", "json": {"agent": "raw", "payload": {}}})
    assert answer["response"]["body"]["response"] == {"sender": "raw"}


def test_a_step_that_has_ended_cannot_send(mesh):
    headers = {"Agentmesh-Step": mesh.send("b")["response"]["context"]["idempotency_key"]}
    request = {"method": "POST", "url": "/v1/send", "headers": headers, "json": {"agent": "b", "payload": {}}}
    assert mesh.send("raw", request)["response"]["status"] == 409


def test_an_agent_reads_its_session(mesh):
    answer = mesh.send("raw", {"method": "GET", "url": "/v1/sessions/s-2"}, session_id="s-2")
    assert answer["response"]["body"]["input"]["method"] == "GET"
