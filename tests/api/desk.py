"""The mesh of these tests, and further gateways for it."""

import asyncio
from contextlib import contextmanager, suppress

import httpx

from agentmesh.gateway.app import run_gateway
from agentmesh.local.ports import free_port
from agentmesh.process import Stop
from agentmesh.settings import GatewaySettings
from tests.support.client import MeshClient, background_loop, eventually

MESH = """
entry: triage
agents:
  triage:
    description: Sorts tickets.
    can_call:
      - {agent: close, condition: not ask}
      - {agent: person, condition: ask}
  person: {agent_type: human, yields: {ok: boolean}, can_call: [{agent: close}]}
  close: {wait_for: triage OR person}
  flaky: {retries: 0}
  echo: {subscriptions: [{topic: news}]}
"""

failing = set()
"""`flaky` fails in these sessions."""


async def echo(input_data, context):
    return input_data if isinstance(input_data, dict) else {}


async def flaky(input_data, context):
    if context["session_id"] in failing:
        raise RuntimeError("not now")
    return {}


AGENTS = {"triage": echo, "close": echo, "echo": echo, "flaky": flaky}


def answer(mesh, run):
    """Let a run that waits for the person go on to its end."""
    (approval,) = eventually(lambda: mesh.approvals(run))
    assert mesh.approve(approval, {"ok": True}).is_success
    return mesh.read(run, "end")


@contextmanager
def gateway(name, nats_url):
    """A client of a new gateway replica. Its `stop()` is a SIGTERM."""
    settings = GatewaySettings(
        mesh=name, nats_url=nats_url, token="caller", approver_token="approver", port=free_port()
    )
    with background_loop() as call:
        stop, client = Stop(), MeshClient(call)
        serving = call(_now(asyncio.create_task, run_gateway(settings, stop)))
        client.connect(name, f"http://127.0.0.1:{settings.port}", settings.token, settings.approver_token, nats_url)
        client.stop = lambda: call(_now(stop.asked.set))
        try:
            eventually(lambda: _is_ready(client))
            yield client
        finally:
            call(_now(stop.now))
            call(asyncio.wait_for(serving, 60))


async def _now(function, *arguments):
    return function(*arguments)


def _is_ready(client):
    with suppress(httpx.TransportError):
        return client.http.get("/readyz").is_success
