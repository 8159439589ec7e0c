"""A mesh as an MCP server, called by the SDK's client."""

from contextlib import asynccontextmanager

import httpx2
import jsonschema
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.client import eventually


@asynccontextmanager
async def connected(desk, url=None, **options):
    headers = {"Authorization": f"Bearer {desk.token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False, verify=False) as http,
        Client(streamable_http_client(f"{url or desk.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_assistant_finds_the_mesh_and_starts_a_run(desk, mode):
    arguments = {"input": {"n": 2**53 + 1}, "session_id": "s1"}
    async with connected(desk, mode=mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        answer = await client.call_tool("start_run", arguments)
    assert tools.keys() == {"start_run", "get_run", "cancel_run"}
    assert "Answers tickets." in tools["start_run"].description
    jsonschema.validate(arguments, tools["start_run"].input_schema)
    run = answer.structured_content
    assert (answer.is_error, run["status"], run["session_id"]) == (False, "completed", "s1")
    assert run["result"]["clerk"]["n"] == 2**53 + 1


async def test_a_run_that_waits_is_read_later_at_another_replica(desk):
    async with connected(desk) as client:
        run = (await client.call_tool("start_run", {"input": {"kind": "refund"}})).structured_content
    assert run["status"] == "waiting"
    desk.approve(eventually(lambda: desk.approvals(run))[0], {"approved": True})
    async with connected(desk, desk.other_url) as client:
        run = (await client.call_tool("get_run", {"run_id": run["run_id"]})).structured_content
    assert (run["status"], run["result"]) == ("completed", {"boss": {"approved": True}})


async def test_a_long_run_is_handed_back_as_it_stands_and_can_be_repeated_and_canceled(desk):
    request = {"input": {"kind": "park"}, "idempotency_key": "k"}
    async with connected(desk) as client:
        run = (await client.call_tool("start_run", request | {"wait_seconds": 0.1})).structured_content
        again = (await client.call_tool("start_run", request | {"wait": "none"})).structured_content
        canceled = (await client.call_tool("cancel_run", {"run_id": run["run_id"]})).structured_content
    assert (run["status"], again["run_id"], canceled["status"]) == ("running", run["run_id"], "canceled")


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("start_run", {"input": {"kind": "crash"}}, "out of ink"),
        ("start_run", {"input": {}, "agent": "payer"}, "behind a person's approval"),
        ("start_run", {"text": "hello"}, "unknown field `text`"),
        ("get_run", {"run_id": "nothing"}, "no run 'nothing'"),
    ],
)
async def test_the_assistant_is_told_what_went_wrong(desk, tool, arguments, said):
    async with connected(desk) as client:
        answer = await client.call_tool(tool, arguments)
    assert answer.is_error
    assert said in answer.content[0].text


def test_the_limits_of_the_plain_api_hold(desk):
    assert "levels deep" in desk.http.post("/mcp", content=b"[" * 101 + b"]" * 101).json()["error"]
    assert desk.http.post("/mcp", content=b" " * 45 * 2**20).status_code == 413
    assert desk.http.get("/mcp").status_code == 405
