"""A handler as its sidecar meets it, over HTTP."""

import asyncio
from contextlib import AsyncExitStack

import httpx
import pytest

from agentmesh.local.ports import free_port
from agentmesh.sdk.server import serving_handler

RAISED = {"exit": SystemExit, "cancel": asyncio.CancelledError, "plain": ValueError}


class Agent:
    def __init__(self):
        self.port, self.serving = free_port(), AsyncExitStack()
        self.began, self.may_end, self.canceled = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.http = httpx.AsyncClient(base_url=f"http://127.0.0.1:{self.port}", trust_env=False, timeout=None)

    async def handler(self, given, context):
        if given in RAISED:
            raise RAISED[given]
        if given == "unprintable":
            raise type("Unprintable", (Exception,), {"__str__": None})
        if given == "give up":
            asyncio.current_task().cancel()
        self.began.set()
        try:
            await self.may_end.wait()
        except asyncio.CancelledError:
            self.canceled.set()
            raise
        return {"text": given}

    async def call(self, given):
        return await self.http.post("/", json={"input": given, "context": {}})


@pytest.fixture
async def agent():
    agent = Agent()
    async with agent.serving, agent.http:
        await agent.serving.enter_async_context(serving_handler(agent.handler, "127.0.0.1", agent.port))
        yield agent


@pytest.mark.parametrize("name", RAISED)
async def test_whatever_a_handler_raises_fails_that_call_alone(agent, name):
    agent.may_end.set()
    answer = await agent.call(name)
    assert (answer.status_code, answer.json()) == (500, {"error": f"{RAISED[name].__name__}: "})
    assert (await agent.call("next")).json() == {"text": "next"}


@pytest.mark.parametrize("name", ["give up", "unprintable"])
async def test_no_call_is_left_without_an_answer(agent, name):
    assert (await agent.call(name)).status_code == 500


@pytest.mark.parametrize("body", [b"", b"[]", b'{"input": 1, "context": 2}', b'{"input": ' + b"[" * 100_000])
async def test_a_body_that_is_no_call_gets_400(agent, body):
    answer = await agent.http.post("/", content=body)
    assert answer.status_code == 400
    assert '"context"' in answer.json()["error"]


@pytest.mark.parametrize("sent", [b"hello\r\n\r\n", b"POST / HTTP/1.1\r\n\r\n" * 2])
async def test_what_is_not_one_http_request_gets_one_400(agent, sent):
    reader, writer = await asyncio.open_connection("127.0.0.1", agent.port)
    writer.write(sent)
    answer = await reader.read()
    writer.close()
    assert answer.startswith(b"HTTP/1.1 400")
    assert answer.count(b"Content-Length") == 1


async def test_hanging_up_cancels_the_call(agent):
    call = asyncio.create_task(agent.call("slow"))
    await agent.began.wait()
    call.cancel()
    assert await agent.canceled.wait()


async def test_a_stop_waits_for_the_call_in_progress_and_all_of_its_answer(agent):
    text = "x" * 20 * 2**20
    call = asyncio.create_task(agent.call(text))
    await agent.began.wait()
    stopping = asyncio.create_task(agent.serving.aclose())
    await asyncio.sleep(0.05)
    assert not stopping.done()
    agent.may_end.set()
    await stopping
    assert ((await call).json(), (await call).headers["connection"]) == ({"text": text}, "close")
