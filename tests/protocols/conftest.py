"""A mesh in real processes for the SDKs' clients to call, with a second gateway replica."""

import asyncio

import pytest

from agentmesh.gateway.app import run_gateway
from agentmesh.local.ports import free_port
from agentmesh.process import Stop
from agentmesh.settings import GatewaySettings
from tests.protocols.servers import answers
from tests.support.client import background_loop, eventually
from tests.support.mesh import running

MESH = """
name: desk
description: Answers tickets.
entry: clerk
agents:
  clerk:
    description: Reads the ticket.
    handler: handlers:clerk
    retries: 0
    can_call: [{agent: boss, condition: "'refund' == kind"}, {agent: parked, condition: "'park' == kind"}]
  boss: {agent_type: human, yields: {approved: boolean}, can_call: [{agent: payer, condition: not approved}]}
  payer: {handler: "handlers:clerk", replicas: 0}
  parked: {handler: "handlers:clerk", replicas: 0}
"""
HANDLERS = """
def clerk(input_data, context):
    if input_data.get("kind") == "crash":
        raise RuntimeError("out of ink")
    return {"kind": "plain", **input_data, "seen": repr(input_data)[:200], "values": context["values"]}
"""


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with running(MESH, tmp_path_factory.mktemp("desk"), {"handlers.py": HANDLERS}) as mesh, background_loop() as call:
        tokens = {"token": mesh.token, "approver_token": mesh.approver_token}
        settings, stop = GatewaySettings(mesh=mesh.name, nats_url=mesh.nats_url, port=free_port(), **tokens), Stop()
        mesh.other_url = f"http://127.0.0.1:{settings.port}"

        async def start():
            return asyncio.create_task(run_gateway(settings, stop))

        async def end(replica):
            stop.now()
            await replica
            for left in asyncio.all_tasks() - {asyncio.current_task()}:  # sse-starlette's watcher never ends.
                left.cancel()

        replica = call(start())
        eventually(lambda: answers(mesh.http, mesh.other_url))
        yield mesh
        call(end(replica))
