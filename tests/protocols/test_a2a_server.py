"""A mesh as an A2A agent, called by the SDK's client."""

import json
from uuid import uuid4

import httpx
import pytest
from a2a import helpers, types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import TaskState
from a2a.utils import errors

from tests.protocols.conftest import MESH
from tests.support.client import eventually
from tests.support.patience import await_index

CARD = "/.well-known/agent-card.json"


@pytest.fixture
async def connect(desk):
    async with httpx.AsyncClient(headers=desk.http.headers, timeout=60, trust_env=False, verify=False) as http:

        async def connect(url=desk.url, version="1.0", streaming=False, **config):
            card = await A2ACardResolver(http, url).get_agent_card()
            (interface,) = [one for one in card.supported_interfaces if one.protocol_version == version]
            card = types.AgentCard(supported_interfaces=[interface], capabilities=card.capabilities)
            return ClientFactory(ClientConfig(httpx_client=http, streaming=streaming, **config)).create(card)

        yield connect


def request(*parts, **fields):
    parts = [helpers.new_data_part(part) if isinstance(part, dict) else part for part in parts]
    fields = {"message_id": str(uuid4()), "role": types.Role.ROLE_USER} | fields
    return types.SendMessageRequest(message=types.Message(parts=parts, **fields))


async def send(client, *parts, **fields):
    (event,) = [event async for event in client.send_message(request(*parts, **fields))]
    return event.task


def data_of(task):
    return {artifact.name: helpers.get_data_parts(artifact.parts)[0] for artifact in task.artifacts}


def rpc(desk, data, **message):
    message = {"messageId": str(uuid4()), "role": "ROLE_USER", "parts": [{"data": data}]} | message
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    return desk.http.post("/a2a", json=body, headers={"A2A-Version": "1.0"})


def test_the_card_describes_the_mesh_at_the_address_that_was_asked(desk):
    card = desk.http.get(CARD, headers={"Host": "desk.test", "X-Forwarded-Proto": "https"}).json()
    assert (card["name"], card["description"]) == ("desk", "Answers tickets.")
    assert [(skill["id"], skill["description"]) for skill in card["skills"]] == [("clerk", "Reads the ticket.")]
    assert {interface["url"] for interface in card["supportedInterfaces"]} == {"https://desk.test/a2a"}


@pytest.mark.parametrize(("method", "path"), [("GET", CARD), ("POST", "/a2a"), ("POST", "/mcp")])
def test_only_the_callers_token_is_let_in(desk, method, path):
    assert desk.http.request(method, path, headers={"Authorization": ""}).status_code == 401
    assert desk.approver.request(method, path).status_code == 403


@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_a_message_starts_a_run_whose_result_is_the_artifacts(desk, connect, version):
    client = await connect(version=version)
    task = await send(client, {"n": 7}, types.Part(text="hi"), context_id="s1", metadata={"context": {"tier": 2}})
    assert (task.status.state, task.context_id) == (TaskState.TASK_STATE_COMPLETED, "s1")
    assert data_of(task)["clerk"]["seen"] == "{'n': 7, 'text': 'hi'}"
    assert desk.read(task.id)["result"]["clerk"]["values"] == {"tier": 2}


async def test_a_failed_run_is_a_failed_task_with_the_cause(connect):
    task = await send(await connect(), {"kind": "crash"})
    assert task.status.state == TaskState.TASK_STATE_FAILED
    assert "out of ink" in helpers.get_message_text(task.status.message)


async def test_a_repeated_message_id_starts_one_run_at_any_replica(desk, connect):
    here, there, ids = await connect(), await connect(desk.other_url), {"message_id": "m1", "context_id": "repeats"}
    first, second = await send(here, {"a": 1, "b": 2}, **ids), await send(there, {"b": 2, "a": 1}, **ids)
    assert first == second
    await_index(desk)
    assert len(desk.get("/v1/runs", session_id="repeats")["items"]) == 1
    with pytest.raises(errors.InvalidParamsError, match="messageId: it was used for another request"):
        await send(here, {"a": 2}, **ids)


async def test_another_replica_reads_and_cancels_a_task(desk, connect):
    task, there = await send(await connect(polling=True), {"kind": "park"}), await connect(desk.other_url)
    assert (await there.get_task(types.GetTaskRequest(id=task.id))).status.state == TaskState.TASK_STATE_WORKING
    assert (await there.cancel_task(types.CancelTaskRequest(id=task.id))).status.state == TaskState.TASK_STATE_CANCELED
    assert desk.read(task.id)["status"] == "canceled"


async def test_a_caller_cannot_approve_its_own_run(desk, connect):
    client = await connect()
    task = await send(client, {"kind": "refund"})
    assert task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    with pytest.raises(errors.UnsupportedOperationError, match="only an approver"):
        await send(client, {"approved": True}, task_id=task.id, context_id=task.context_id)
    with pytest.raises(errors.InvalidParamsError, match="behind a person's approval"):
        await send(client, {}, metadata={"agent": "payer"})
    assert desk.read(task.id)["status"] == "waiting"


async def test_a_stream_tells_each_step_and_a_subscription_goes_on_past_the_approval(desk, connect):
    client = await connect(streaming=True)
    first, *updates = [event async for event in client.send_message(request({"kind": "refund"}))]
    assert "clerk: delivered" in map(helpers.get_stream_response_text, updates)
    assert updates[-1].status_update.status.state == TaskState.TASK_STATE_INPUT_REQUIRED

    there = await connect(desk.other_url, streaming=True)
    events = there.subscribe(types.SubscribeToTaskRequest(id=first.task.id))
    assert (await anext(events)).task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    desk.approve(eventually(lambda: desk.approvals({"run_id": first.task.id}))[0], {"approved": True})
    step, artifact, end = [event async for event in events]
    assert helpers.get_stream_response_text(step) == "boss: delivered"
    assert helpers.get_data_parts(artifact.artifact_update.artifact.parts) == [{"approved": True}]
    assert end.status_update.status.state == TaskState.TASK_STATE_COMPLETED


async def test_tasks_are_listed_newest_first_in_pages(desk, connect):
    client = await connect()
    tasks = [await send(client, {"kind": kind}, context_id="listed") for kind in ("a", "crash", "c")]
    await_index(desk)

    async def listed(**query):
        return await client.list_tasks(types.ListTasksRequest(context_id="listed", **query))

    first = await listed(page_size=2, include_artifacts=True)
    second = await listed(page_size=2, page_token=first.next_page_token)
    assert [task.id for task in (*first.tasks, *second.tasks)] == [task.id for task in reversed(tasks)]
    assert (first.tasks[0], list(second.tasks[0].artifacts), second.next_page_token) == (tasks[2], [], "")
    assert [task.id for task in (await listed(status=TaskState.TASK_STATE_FAILED)).tasks] == [tasks[1].id]
    assert len((await listed(status_timestamp_after=tasks[1].status.timestamp)).tasks) == 2
    with pytest.raises(errors.InvalidParamsError, match="pageToken"):
        await listed(page_token="nonsense")


async def test_what_cannot_be_done_has_the_protocols_own_error(connect):
    client = await connect(streaming=True)
    ended = await send(await connect(), {})
    with pytest.raises(errors.TaskNotFoundError):
        await client.get_task(types.GetTaskRequest(id="no such task"))
    with pytest.raises(errors.TaskNotCancelableError):
        await client.cancel_task(types.CancelTaskRequest(id=ended.id))
    with pytest.raises(errors.UnsupportedOperationError):
        await anext(client.subscribe(types.SubscribeToTaskRequest(id=ended.id)))
    with pytest.raises(errors.PushNotificationNotSupportedError):
        await client.create_task_push_notification_config(types.TaskPushNotificationConfig(task_id=ended.id))
    with pytest.raises(errors.InvalidParamsError, match="is not JSON"):
        await send(client, types.Part(text="{", media_type="application/json"))


def nested(depth):
    return {"in": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    "value",
    [2**53 + 1, nested(22), nested(23), nested(24), nested(80), [[1]] * 30_000],
    ids=["big", "22", "23", "24", "80", "many"],
)
def test_data_comes_back_exactly_even_where_protobuf_would_change_or_refuse_it(desk, value):
    (part,) = rpc(desk, {"value": value}).json()["result"]["task"]["artifacts"][0]["parts"]
    assert (part.get("data") or json.loads(part["text"]))["value"] == value


def test_the_limits_of_the_plain_api_hold(desk):
    assert "levels deep" in rpc(desk, nested(101)).json()["error"]["message"]
    assert "values" in rpc(desk, {}, metadata={"many": [0] * 50_000}).json()["error"]["message"]
    assert rpc(desk, "x" * 33 * 2**20).status_code == 413
    assert desk.http.post("/a2a", content=b"{").json()["error"]["code"] == -32700


def test_a_full_mesh_answers_429(desk):
    desk.apply(MESH.replace("replicas: 0}", "replicas: 0, max_queued: 1}"))
    eventually(lambda: desk.http.post("/v1/runs", json={"input": {"kind": "park"}}).status_code == 429)
    refused = rpc(desk, {})
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
