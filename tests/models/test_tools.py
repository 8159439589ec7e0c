"""A model agent and the MCP SDK's server, which runs as a process of its own."""

import asyncio
import socket

import pytest

from agentmesh.calls import CallFailed
from agentmesh.payloads import MAX_BODY_BYTES, MIB
from tests.models.scripted import KEY, Http, error, tool_call

ADD = tool_call("add", {"a": 2, "b": 3})


def agent(url, *allow, path="/mcp", **fields):
    return {"tools": [{"url": url + path, "allow": list(allow)}], **fields}


def told(model):
    return [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize("path", ["/mcp", "/old/mcp"])
async def test_a_model_calls_a_tool_and_answers(caller, model, tool_server, path):
    model.says(ADD, {"sum": 5})
    assert await caller.answer(agent(tool_server, "add", path=path, yields={"sum": "integer"})) == {"sum": 5}
    [offered] = model.requests[0]["tools"]
    assert offered["function"]["description"] == "Adds two numbers."
    assert offered["function"]["parameters"]["required"] == ["a", "b"]
    asked, answered = model.requests[1]["messages"][2:]
    assert asked["tool_calls"] == ADD.body["choices"][0]["message"]["tool_calls"]
    assert answered == {"role": "tool", "tool_call_id": "call-add", "content": "5"}
    assert [(a.kind, a.name, a.detail) for a in caller.activities] == [
        ("model", "scripted", ""),
        ("tool", "add", '{"a": 2, "b": 3} -> 5'),
        ("model", "scripted", ""),
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (tool_call("wipe", {}), "no such tool; choose from add, shop_stock"),
        (tool_call("add", '{"a": '), "must be a JSON object"),
        (tool_call("add", {"a": "two", "b": 3}), "integer"),
        (tool_call("shop_stock", {"item": "unicorns"}), "never heard of unicorns"),
    ],
)
async def test_a_mistaken_call_is_explained_to_the_model_and_recorded(caller, model, tool_server, call, message):
    model.says(call, "Sorry.")
    assert await caller.answer(agent(tool_server, "add", "shop.stock")) == {"response": "Sorry."}
    assert message in told(model)[0]
    assert message in caller.activities[1].error


@pytest.mark.parametrize("path", ["/mcp", "/old/mcp"])
async def test_a_long_result_is_cut_short_and_one_over_the_limit_is_final(caller, model, tool_server, path):
    dumper = agent(tool_server, "dump", path=path)
    model.says(tool_call("dump", {"chars": 2 * MIB}), "Long.", tool_call("dump", {"chars": MAX_BODY_BYTES}))
    assert await caller.answer(dumper) == {"response": "Long."}
    assert told(model) == [f"{'x' * 100_000}… ({2 * MIB - 100_000} more characters)"]
    with pytest.raises(CallFailed, match=r"MCP server .* is over the limit") as raised:
        await caller.answer(dumper)
    assert not raised.value.retryable


async def test_two_servers_may_have_a_tool_of_one_name(caller, model, tool_server):
    model.says(tool_call("1_add", {"a": 1, "b": 1}), "Two.")
    await caller.answer({"tools": agent(tool_server, "add")["tools"] * 2})
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["add", "1_add"]
    assert told(model) == ["2"]


async def test_after_its_last_turn_the_model_must_answer(caller, model, tool_server):
    capped = agent(tool_server, "add", max_tool_turns=2)
    model.says(ADD, ADD, "Five.", ADD, ADD, ADD)
    assert await caller.answer(capped) == {"response": "Five."}
    assert [request.get("tool_choice") for request in model.requests] == [None, None, "none"]
    with pytest.raises(CallFailed, match="after 2 turns; raise max_tool_turns"):
        await caller.answer(capped)
    assert sum(activity.kind == "tool" for activity in caller.activities) == 4


async def test_the_server_gets_the_token_and_the_steps_key_but_the_model_gets_no_token(caller, model, tool_server):
    model.says(tool_call("whoami", ""), "ok")
    server = {"url": f"{tool_server}/mcp", "allow": ["whoami"], "token": {"env": "OPENAI_API_KEY"}}
    await caller.answer({"tools": [server]}, idempotency_key="run-7")
    assert told(model)[0].startswith("Bearer [key]")
    assert "run-7" in told(model)[0]
    assert KEY not in str(caller.activities)


async def test_a_failure_of_the_model_keeps_its_meaning_among_tools(caller, model, tool_server):
    model.says(error(429, "slow down", {"retry-after": "3"}))
    with pytest.raises(CallFailed) as raised:
        await caller.answer(agent(tool_server, "add"))
    assert raised.value.retry_after_seconds == 3


async def test_an_allowed_tool_that_the_server_lacks_is_named(caller, tool_server):
    with pytest.raises(CallFailed, match="has no tool 'ad'; it has add, ") as raised:
        await caller.answer(agent(tool_server, "ad"))
    assert not raised.value.retryable


async def test_a_server_that_is_down(caller):
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_but_deaf.getsockname()[1]}"
        with pytest.raises(CallFailed, match=f"MCP server {url}") as raised:
            await caller.answer(agent(url, "add"))
    assert raised.value.retryable


@pytest.mark.parametrize(
    "nonsense",
    [
        Http(200, KEY),
        Http(200, "<html>", {"content-type": "text/html"}),
        Http(200, {"hello": "world"}),
        Http(200, f"data: {KEY}\n\n", {"content-type": "text/event-stream"}),
        Http(500, KEY),
    ],
)
async def test_a_server_that_answers_nonsense(caller, server, scripts, caplog, nonsense):
    scripts[None].says(*[nonsense] * 5)
    with pytest.raises(CallFailed, match="no usable answer from the MCP server") as raised:
        await caller.answer({"tools": [{"url": server.url, "allow": ["add"], "token": {"env": "OPENAI_API_KEY"}}]})
    assert KEY not in f"{raised.value}{caplog.text}"


async def test_a_server_that_dies_in_mid_call(caller, model, doomed_tool_server):
    model.says(tool_call("crash", {}))
    with pytest.raises(CallFailed, match="MCP server") as raised:
        await caller.answer(agent(doomed_tool_server, "crash"))
    assert raised.value.retryable
    assert "MCP server" in caller.activities[-1].error


@pytest.mark.parametrize("path", ["/mcp", "/old/mcp"])
async def test_a_slow_tool_gives_way_to_the_deadline(caller, model, tool_server, path):
    model.says(tool_call("stall", {}))

    async def expire_during_the_tool_call(deadline):
        while not caller.activities:
            await asyncio.sleep(0.01)
        deadline.reschedule(asyncio.get_running_loop().time() + 0.1)

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as deadline:
            await asyncio.gather(
                expire_during_the_tool_call(deadline), caller.answer(agent(tool_server, "stall", path=path))
            )
    assert (caller.activities[-1].name, caller.activities[-1].error) == ("stall", "interrupted")
