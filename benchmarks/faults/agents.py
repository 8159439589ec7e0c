"""The mesh under test. Each agent writes down every call that it gets, before it answers."""

import asyncio
import json
import os
import random


def _agent(**fields):
    return {"handler": "benchmarks.faults.agents:handle", "concurrency": 64, **fields}


MESH = {
    "name": "faults",
    "entry": "intake",
    "agents": {
        "intake": _agent(can_call=[{"agent": "left"}, {"agent": "right"}]),
        "left": _agent(can_call=[{"agent": "join"}], replicas=2),
        "right": _agent(can_call=[{"agent": "join"}]),
        "join": _agent(
            wait_for="left AND right",
            can_call=[
                {"agent": "intake", "condition": "lap < laps"},
                {"agent": "review", "condition": "lap == laps and reviewed"},
            ],
        ),
        "review": {
            "agent_type": "human",
            "yields": {"approved": "boolean"},
            "can_call": [{"agent": "pay", "condition": "approved"}],
        },
        "pay": _agent(),
        "ledger": _agent(
            replicas=2,
            subscriptions=[{"topic": "entry.", "kind": "prefix"}, {"topic": "entry.made", "mode": "stateless"}],
        ),
    },
}


def answer(agent, given):
    if agent == "intake":
        return given | {"lap": given["lap"] + 1}
    if agent == "join":
        left, right = given["upstream_yields"]["left"], given["upstream_yields"]["right"]
        return left | {"matched": left == right and left.get("matched", True)}
    return given


async def handle(given, context):
    output = answer(context["agent"], given)
    call = [context["agent"], context["run_id"], context["idempotency_key"], context["key"], output]
    # One write to a file opened for appending: the calls of all replicas are in the order that they began.
    file = os.open(os.environ["CALLS_FILE"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(file, json.dumps(call).encode() + b"\n")
    os.close(file)
    await asyncio.sleep(random.expovariate(1 / 0.01))
    return output
