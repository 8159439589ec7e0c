"""Handlers for meshes in real processes. They run in the test's folder, and note what they do in `calls.jsonl`."""

import asyncio
import json
import os
import signal
from pathlib import Path

from agentmesh import AgentId, AsyncClient, DeliveryError, mesh_call


def note(mark, input_data, context):
    input_data = None if "pad" in input_data else input_data
    with Path("calls.jsonl").open("a") as calls:
        calls.write(json.dumps({"mark": mark, "input": input_data, "pid": os.getpid(), **context}) + "\n")


async def obey(input_data, context):
    """Does what its input says."""
    orders = input_data if isinstance(input_data, dict) else {}
    note("began", input_data, context)
    try:
        while "until" in orders and not Path(orders["until"]).exists():
            await asyncio.sleep(0.02)
        await asyncio.sleep(orders.get("sleep", 0))
        if orders.get("kill") == "agent":
            os._exit(1)
        if orders.get("kill") == "sidecar":
            pids = json.loads(Path("data/running.json").read_text())["pids"]
            os.kill(pids[f"{context['agent']}.0.sidecar"], signal.SIGKILL)
            await asyncio.sleep(60)
        if context["attempt"] <= orders.get("failures", 0):
            raise RuntimeError("as told")
        if "publish" in orders:
            async with AsyncClient() as client:
                return {"runs": (await client.publish_message({}, orders["publish"])).run_ids}
        answers = await asyncio.gather(*(call(context, *order) for order in orders.get("call", ())))
    finally:
        note("ended", input_data, context)
    return {"context": context, "answers": answers}


async def call(context, agent, key, data):
    try:
        return await mesh_call(context["agent"], AgentId(agent, key), data)
    except DeliveryError as error:
        return {"status": error.status, "error": str(error)}


def by_hand(input_data, context):
    """Uses the local API as a program with no SDK would."""
    import httpx

    if not input_data:
        return {"sender": context["sender"]}
    with httpx.Client(base_url=os.environ["AGENTMESH_URL"], trust_env=False, verify=False, timeout=60) as http:
        answer = http.request(**input_data)
    return {"status": answer.status_code, "body": answer.json()}


def forward(input_data, context):
    return mesh_call(context["agent"], input_data["to"], input_data["data"])
