"""Sends: each of the eight outcomes by a real cause, and the ids and formats that a message carries."""

import asyncio
from base64 import b64encode

import pytest

from agentmesh import UnreadablePayload
from tests.support.client import eventually
from tests.support.mesh import inline

MESH = """
entry: fork
agents:
  fork: {can_call: [{agent: echo}, {agent: late}, {agent: approver, condition: risky}], yields: {risky: boolean}}
  echo: {can_call: [{agent: join}]}
  late: {can_call: [{agent: join}]}
  join: {wait_for: echo OR late}
  approver: {agent_type: human, can_call: [{agent: pay}]}
  pay: {replicas: 0}
  broken: {retries: 1}
  picky: {}
  stuck: {concurrency: 1}
  hasty: {timeout: 2}
  absent: {replicas: 0, queue_timeout: 0.5}
  away: {replicas: 0}
"""
released, interrupted = set(), set()


async def echo(input_data, context):
    return {"got": input_data, "context": context, "risky": False}


async def held(input_data, context):
    try:
        while context["run_id"] not in released:
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        interrupted.add(context["run_id"])
        raise


async def broken(input_data, context):
    if input_data == "list":
        return [1]
    raise ValueError("no such account")


async def picky(input_data, context):
    raise UnreadablePayload("only invoices")


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    agents = dict.fromkeys(["fork", "echo", "join", "pay", "absent", "away"], echo)
    agents |= dict.fromkeys(["late", "stuck", "hasty"], held) | {"broken": broken, "picky": picky}
    with inline(MESH, tmp_path_factory.mktemp("outcomes"), agents) as mesh:
        yield mesh


def counted(mesh, agent, outcome):
    return eventually(lambda: mesh.metric("agentmesh_deliveries_total", agent=agent, outcome=outcome))


def test_delivered_and_no_route_is_followed(mesh):
    answer = mesh.send("fork", {"n": 1})
    assert (answer["status"], answer["response"]["got"]) == ("delivered", {"n": 1})
    assert answer["started_at"] <= answer["ended_at"]
    assert [step["agent"] for step in mesh.read(answer)["steps"]] == ["fork"]
    assert counted(mesh, "fork", "delivered")


def test_handler_error_after_its_retries(mesh):
    answer = mesh.send("broken")
    assert answer["status"] == "handler_error"
    assert "ValueError: no such account" in answer["error"]
    contexts = [context for _, _, context in mesh.calls_of(answer)]
    assert [context["attempt"] for context in contexts] == [1, 2]
    assert len({context["idempotency_key"] for context in contexts}) == 1
    assert counted(mesh, "broken", "handler_error")


def test_an_answer_that_is_no_object_is_not_tried_again(mesh):
    answer = mesh.send("broken", "list")
    assert (answer["status"], len(mesh.calls_of(answer))) == ("handler_error", 1)


def test_timeout_is_not_tried_again_and_stops_the_handler(mesh):
    answer = mesh.send("hasty")
    assert (answer["status"], len(mesh.calls_of(answer))) == ("timeout", 1)
    assert "timeout of 2 s" in answer["error"]
    assert eventually(lambda: answer["run_id"] in interrupted)
    assert counted(mesh, "hasty", "timeout")


def test_undeliverable_to_an_unknown_agent(mesh):
    answer = mesh.send("ecko")
    assert (answer["status"], answer["run_id"]) == ("undeliverable", None)
    assert "choose from echo" in answer["error"]
    assert counted(mesh, "", "undeliverable")


def test_undeliverable_when_no_replica_comes(mesh):
    sends = [mesh.send("absent", wait="none", key=key) for key in (None, "k", None, "k")]
    for send in sends:
        run = mesh.read(send, wait="end")
        assert [step["status"] for step in run["steps"]] == ["undeliverable"]
        assert "queue_timeout of 0.5 s" in run["error"]
    assert eventually(lambda: counted(mesh, "absent", "undeliverable") == 4)


@pytest.mark.parametrize("key", [None, "k"])
def test_a_sends_timeout_bounds_its_wait_behind_others_with_or_without_a_caller(mesh, key):
    mesh.send("away", key=key, wait="none")
    left_alone = mesh.send("away", key=key, timeout=0.1, wait="none")
    assert mesh.send("away", key=key, timeout=0.1)["status"] == "undeliverable"
    eventually(lambda: mesh.read(left_alone)["steps"][0]["status"] == "undeliverable")


@pytest.mark.parametrize("key", [None, "k"])
def test_canceled_in_its_call_and_in_the_queue(mesh, key):
    first = mesh.send("stuck", wait="none", key=key)
    eventually(lambda: mesh.calls_of(first))
    second = mesh.send("stuck", key=key, wait="none", idempotency_key=f"second {key}")
    for send in (second, first):
        mesh.post(f"/v1/runs/{send['run_id']}/cancel")
    assert mesh.send("stuck", key=key, idempotency_key=f"second {key}")["status"] == "canceled"
    assert eventually(lambda: first["run_id"] in interrupted)
    third = mesh.send("stuck", wait="none", key=key)
    released.add(third["run_id"])
    assert mesh.read(third, wait="end")["status"] == "completed"
    assert not mesh.calls_of(second)
    assert counted(mesh, "stuck", "canceled")


def test_dropped_when_it_arrives_after_the_gate_fired(mesh):
    run = mesh.run(wait="none")
    eventually(lambda: mesh.calls_of(run, "join"))
    released.add(run["run_id"])
    assert mesh.read(run, wait="end")["status"] == "completed"
    assert len(mesh.calls_of(run, "join")) == 1
    assert counted(mesh, "join", "dropped") == 1


@pytest.mark.parametrize(
    ("format", "payload"),
    [("bytes", "not base64!"), ("bytes", {"a": 1}), ("bytes", "é"), ("protobuf", b64encode(b"\x0a\x09ab").decode())],
)
def test_serialization_error_when_the_payload_is_not_in_its_format(mesh, format, payload):
    answer = mesh.send("echo", payload, format=format)
    assert (answer["status"], answer["run_id"]) == ("serialization_error", None)
    assert counted(mesh, "echo", "serialization_error")


def test_serialization_error_when_the_agent_cannot_read_it(mesh):
    answer = mesh.send("picky")
    assert (answer["status"], len(mesh.calls_of(answer))) == ("serialization_error", 1)
    assert "only invoices" in answer["error"]
    assert counted(mesh, "picky", "serialization_error")


@pytest.mark.parametrize(("agent", "why"), [("join", "wait_for"), ("pay", "approval")])
def test_policy_rejected_for_a_gated_or_guarded_agent(mesh, agent, why):
    answer = mesh.send(agent)
    assert answer["status"] == "policy_rejected"
    assert why in answer["error"]
    assert counted(mesh, agent, "policy_rejected")


def test_a_callers_ids_and_labels_reach_the_handler(mesh):
    given = {
        "message_id": "m 1",
        "correlation_id": "c/1",
        "schema_name": "Ticket",
        "content_type": "text/x",
        "key": "k",
    }
    answer = mesh.send("echo", **given)
    assert given.items() <= answer["response"]["context"].items()
    assert (answer["message_id"], answer["correlation_id"]) == ("m 1", "c/1")


def test_made_up_ids_are_the_same_for_caller_and_handler(mesh):
    answer = mesh.send("echo")
    assert all(answer[name] == answer["response"]["context"][name] for name in ("message_id", "correlation_id"))


def test_a_repeated_key_gives_the_first_result_and_another_body_a_409(mesh):
    first = mesh.send("echo", {"a": 1, "b": 2}, idempotency_key="once")
    assert mesh.send("echo", {"b": 2, "a": 1}, idempotency_key="once") == first
    assert len(mesh.calls_of(first)) == 1
    other = mesh.http.post("/v1/send", json={"agent": "echo", "payload": {}, "idempotency_key": "once"})
    assert other.status_code == 409
