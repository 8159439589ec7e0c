import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from agentmesh.spec.mesh import Mesh
from tests.models.scripted import KEY, ScriptedServer


@pytest.fixture(scope="session")
def server():
    with ScriptedServer() as server:
        yield server
        server.shutdown()


@pytest.fixture
def scripts(server):
    """By model name."""
    server.scripts.clear()
    return server.scripts


@pytest.fixture
def model(scripts):
    return scripts["scripted"]


class Caller:
    """Calls agent `a` as its sidecar would."""

    def __init__(self, calls, url):
        self.calls = calls
        self.settings = {"base_url": url, "model": "scripted"}
        self.activities = []
        self.session_reads = 0

    def mesh(self, a, **others):
        return Mesh.model_validate({"name": "m", "models": {"default": self.settings}, "agents": {"a": a, **others}})

    async def answer(self, a=None, input="hello", **context):
        return await self.calls.answer(self.mesh(a or {}), "a", input, context, self._session, self.activities)

    async def _session(self):
        self.session_reads += 1
        return {"input": "the first input", "agents": {"triage": {"urgency": 9}}}


@pytest.fixture
async def caller(server, monkeypatch):
    from agentmesh.sidecar.model_calls import ModelCalls

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("AGENTMESH_MODEL", raising=False)
    calls = ModelCalls()
    yield Caller(calls, server.url)
    await calls.close()


@contextmanager
def serving_tools():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, Path(__file__).with_name("mcp_server.py"), str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield url
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def tool_server():
    with serving_tools() as url:
        yield url


@pytest.fixture
def doomed_tool_server():
    with serving_tools() as url:
        yield url
