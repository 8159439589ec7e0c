"""The client against a gateway, with and without `await`."""

import asyncio
import inspect

import pytest
from google.protobuf.duration_pb2 import Duration
from google.protobuf.wrappers_pb2 import StringValue

from agentmesh import (
    AgentId,
    AsyncClient,
    Client,
    CorrelationId,
    DeliveryStatus,
    IdempotencyKey,
    MeshError,
    MessageId,
    Payload,
    PayloadFormat,
    RunStatus,
    TopicId,
)
from agentmesh.local.ports import free_port
from agentmesh.sdk.threads import awaited
from tests.support.client import eventually
from tests.support.mesh import inline

MESH = """
entry: draft
agents:
  draft: {can_call: [{agent: editor}]}
  editor: {agent_type: human, yields: {ok: boolean}}
  echo: {subscriptions: [{topic: news}]}
  reverse: {}
  double: {}
  broken: {retries: 0}
  away: {replicas: 0}
  full: {replicas: 0, max_queued: 1}
"""


async def echo(input_data, context):
    return {"got": repr(input_data), **context}


def double(duration: Duration, context):
    return Duration(seconds=2 * duration.seconds)


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    agents = dict.fromkeys(["draft", "echo", "away", "full"], echo)
    agents |= {"reverse": lambda data, context: data[::-1], "double": double, "broken": lambda data, context: 1 / 0}
    with inline(MESH, tmp_path_factory.mktemp("client"), agents) as mesh:
        yield mesh


@pytest.fixture
def client(mesh):
    with Client(mesh.url, mesh.token) as client:
        yield client


def test_both_clients_have_the_same_methods():
    def methods(kind):
        return {name: inspect.signature(found) for name, found in vars(kind).items() if not name.startswith("_")}

    assert methods(Client) == methods(AsyncClient)


@pytest.mark.parametrize("kind", [Client, AsyncClient])
async def test_send_and_publish_with_typed_ids(mesh, kind):
    client = kind(mesh.url, mesh.token)
    ids = {"message_id": MessageId.new(), "correlation_id": CorrelationId.new()}
    outcome = await awaited(
        client.send_message({"n": 1}, AgentId.from_values("echo", "k"), idempotency_key=IdempotencyKey.new(), **ids)
    )
    assert outcome.status is DeliveryStatus.DELIVERED
    assert (ids | {"key": "k", "got": "{'n': 1}"}).items() <= outcome.response.items()
    ack = await awaited(client.publish_message(b"\xff", TopicId.from_values(type_value="news", route_key="r")))
    run = await awaited(client.wait_for_run(*ack.run_ids))
    assert {"key": "r", "got": r"b'\xff'", "format": "bytes"}.items() <= run.result["echo"].items()
    await awaited(client.close())


async def test_a_wait_holds_up_no_other_request(mesh):
    async with AsyncClient(mesh.url, mesh.token) as client:
        queued = await client.send_message({}, "away", wait=False)
        assert queued.status is RunStatus.RUNNING
        with pytest.raises(TimeoutError):
            await client.wait_for_run(queued.run_id, timeout=0.05)
        waited, _ = await asyncio.gather(client.wait_for_run(queued.run_id), client.cancel_run(queued.run_id, "enough"))
    assert (waited.status, waited.error) == (RunStatus.CANCELED, "enough")


@pytest.mark.parametrize("seconds", [0, -1])
@pytest.mark.parametrize("kind", [Client, AsyncClient])
async def test_a_wait_with_no_time_left_ends(mesh, kind, seconds):
    client = kind(mesh.url, mesh.token)
    queued = await awaited(client.send_message({}, "away", wait=False))
    with pytest.raises(TimeoutError):
        await awaited(client.wait_for_run(queued.run_id, timeout=seconds))
    await awaited(client.close())


@pytest.mark.parametrize("data", [b"", b"\x00\xff\x01"])
def test_bytes_go_there_and_back(client, data):
    assert client.send_message(data, "reverse").response == data[::-1]


def test_a_payloads_labels_reach_the_handler(client):
    response = client.send_message(Payload(b"x", schema_name="Scan", content_type="image/png"), "echo").response
    assert (response["schema_name"], response["content_type"]) == ("Scan", "image/png")


def test_a_handler_gets_the_protobuf_message_that_it_asks_for(client):
    assert Duration.FromString(client.send_message(Duration(seconds=21), "double").response).seconds == 42


@pytest.mark.parametrize(
    "wrong", [StringValue(value="x"), {"seconds": 1}, b"\xff", Payload(b"\xff", PayloadFormat.PROTOBUF)]
)
def test_any_other_payload_is_a_serialization_error(client, wrong):
    assert client.send_message(wrong, "double").status is DeliveryStatus.SERIALIZATION_ERROR


def test_a_full_queue_is_an_outcome_with_a_time_to_wait(client):
    client.send_message({}, "full", wait=False)
    outcome = client.send_message({}, "full", message_id="m")
    assert (outcome.status, outcome.retry_after_seconds, outcome.message_id) == (DeliveryStatus.POLICY_REJECTED, 1, "m")


@pytest.mark.parametrize("session", ["s-1", "..", "a/b?c#d %2F ü"])
def test_a_run_through_an_approval_to_its_session(mesh, client, session):
    run = client.start_run({"n": 1}, session_id=session, context={"tier": "gold"}, wait="end")
    assert run.status is RunStatus.WAITING
    with Client(mesh.url, mesh.approver_token) as approver:
        (approval,) = eventually(lambda: approver.list_approvals(run.run_id))
        assert approval.input["values"] == {"tier": "gold"}
        assert approver.answer_approval(approval.id, {"ok": True}, by="tester") is RunStatus.COMPLETED
    assert [step["agent"] for step in client.get_run(run.run_id).steps] == ["draft", "editor"]
    assert client.get_session(session).agents["editor"] == {"ok": True}
    assert client.give_feedback(run.run_id, "editor", success=True).status is RunStatus.COMPLETED


def test_approvals_are_listed_past_the_first_page(mesh, client):
    runs = {client.start_run({}, wait="end").run_id for _ in range(52)}
    with Client(mesh.url, mesh.approver_token) as approver:
        eventually(lambda: runs <= {approval.run_id for approval in approver.list_approvals()})


def test_a_failed_run_is_retried(client):
    run = client.retry_run(client.start_run({}, agent="broken").run_id)
    assert (run.status, len(client.get_run(run.run_id).steps)) == (RunStatus.FAILED, 2)


def test_a_refusal_is_raised_with_its_cause(mesh, client):
    with pytest.raises(MeshError, match="no run 'nope'") as refusal:
        client.get_run("nope")
    assert refusal.value.http_status == 404
    with Client(mesh.url, "wrong") as stranger, pytest.raises(MeshError) as refusal:
        stranger.send_message({}, "echo")
    assert refusal.value.http_status == 401


def test_no_answer_is_raised_without_the_secret_path():
    port = free_port()
    with Client(f"http://127.0.0.1:{port}/secret") as client, pytest.raises(MeshError) as failure:
        client.send_message({}, "echo")
    assert failure.value.http_status is None
    assert f"127.0.0.1:{port}" in str(failure.value)
    assert "secret" not in str(failure.value)
