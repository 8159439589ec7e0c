"""A mesh in which everything that has a metric happens a known number of times."""

import asyncio
from contextlib import contextmanager

from agentmesh.gateway.app import run_gateway
from agentmesh.local.ports import free_port
from agentmesh.process import Stop
from agentmesh.settings import GatewaySettings
from tests.models.scripted import ScriptedServer
from tests.support.client import eventually
from tests.support.mesh import inline
from tests.support.steering import request_of

MESH = """
name: desk
entry: triage
models: {default: {base_url: "URL", model: scripted}}
manager: {escalate_to: boss, routing: {mode: learning, min_samples: 3, explore: 0}}
agents:
  triage:
    can_call:
      - {agent: good, condition: "kind in ['order', 'split']"}
      - {agent: bad, condition: "kind == 'order'"}
      - {agent: left, condition: "kind in ['split', 'half']"}
      - {agent: right, condition: "kind == 'split'"}
      - {agent: approver, condition: "kind == 'refund'"}
      - {agent: away, condition: "kind == 'odd' and missing > 1"}
  good: {}
  bad: {retries: 0}
  left: {can_call: [{agent: join}]}
  right: {can_call: [{agent: join}]}
  join: {wait_for: left AND right}
  approver: {agent_type: human, yields: {ok: boolean}}
  away: {replicas: 0, max_queued: 2}
  boss: {}
"""
SLOWER_AGENTS = """
  writer: {prompt: Write., yields: {text: string}}
  busy: {}
  absentee: {agent_type: human, timeout: 1}
"""


def fail(given, context):
    raise ValueError(f"cannot handle {given}")


async def never_answer(given, context):
    await asyncio.Future()


AGENTS = {
    **dict.fromkeys(("triage", "good", "left", "right", "join", "away"), lambda given, context: given),
    "bad": fail,
    "boss": lambda given, context: {"action": "fail"},
    "busy": never_answer,
}


@contextmanager
def desk(folder):
    """Without the agents that take seconds."""
    with inline(MESH.replace("URL", "http://127.0.0.1/unused"), folder, AGENTS) as mesh:
        yield mesh


@contextmanager
def full_desk(folder):
    with ScriptedServer() as server, inline((MESH + SLOWER_AGENTS).replace("URL", server.url), folder, AGENTS) as mesh:
        server.scripts["scripted"].says({"text": "done"})
        yield mesh
        server.shutdown()


def exercise(mesh):
    """Returns how many orders `bad` failed before it was skipped for one."""
    statuses = []
    eventually(lambda: statuses.append(mesh.run({"kind": "order"})["status"]) or statuses[-1] == "completed")
    for kind in ("split", "half", "odd"):
        mesh.run({"kind": kind})
    answered, canceled, _ = (request_of(mesh, mesh.run({"kind": "refund"})) for _ in range(3))
    mesh.approve(answered, {"ok": True}).raise_for_status()
    mesh.post(f"/v1/runs/{canceled['run_id']}/cancel")
    mesh.send("away", wait="none")
    mesh.send("away", wait="none", key="k")
    assert mesh.http.post("/v1/send?wait=none", json={"agent": "away", "payload": {}}).status_code == 429
    return statuses.count("failed")


@contextmanager
def another_gateway(mesh):
    """Yields its port."""
    settings = GatewaySettings(
        mesh=mesh.name, nats_url=mesh.nats_url, token=mesh.token, approver_token=mesh.approver_token, port=free_port()
    )
    stop = Stop()

    async def start():
        return asyncio.create_task(run_gateway(settings, stop))

    async def finish():
        stop.now()
        await task

    task = mesh._call(start())
    try:
        yield settings.port
    finally:
        mesh._call(finish())
