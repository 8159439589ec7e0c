"""The work that every system is given. Handlers do nothing, payloads are about 200 bytes, and each answer is checked.

rpc is one agent. chain5 is five in a row, with a condition on each edge. diamond is one, then three, then a join.
"""

import asyncio
import itertools

CHAIN = ["a1", "a2", "a3", "a4", "a5"]
SOURCE, BRANCHES, JOIN = "a1", ["a2", "a3", "a4"], "a5"
EXPECTED = {"rpc": "a1", "chain5": "a1a2a3a4a5", "diamond": "(a1a2|a1a3|a1a4)a5"}
_ids = itertools.count(1)


def work(name, message):
    return {**message, "path": message["path"] + name, "ok": message["stop"] != name}


def merge(parts):
    assert len({part["id"] for part in parts}) == 1, "the join mixed up different runs"
    return {**parts[0], "path": "(" + "|".join(sorted(part["path"] for part in parts)) + ")"}


async def check(run, workload, stop="", expected=None):
    """`run(workload, message)` is the system under test. The agent named `stop` ends a chain early."""
    message = {"id": next(_ids), "path": "", "ok": True, "stop": stop, "pad": "x" * 135}
    wanted = {**message, "path": expected or EXPECTED[workload], "ok": not stop}
    got = await run(workload, message)
    assert got == wanted, f"{workload}: got {got!r}, wanted {wanted!r}"


async def orchestrate(call, workload, message):
    """The three workloads as code, given `async call(agent, message)`."""
    if workload == "rpc":
        return await call("a1", message)
    if workload == "chain5":
        for name in CHAIN:
            message = await call(name, message)
            if not message["ok"]:
                break
        return message
    message = await call(SOURCE, message)
    return await call(JOIN, merge(await asyncio.gather(*(call(branch, message) for branch in BRANCHES))))


async def handler(message, context):
    """Any of the agents, in agentmesh."""
    if "upstream_yields" in message:
        message = merge(list(message["upstream_yields"].values()))
    return work(context["agent"], message)


def mesh(workload):
    """The three workloads as meshes. The yields are declared, so that they are validated."""
    yields = {"id": "integer", "path": "string", "ok": "boolean", "stop": "string", "pad": "string"}
    agents = {
        name: {"handler": "benchmarks.workloads:handler", "yields": dict(yields), "concurrency": 64} for name in CHAIN
    }
    if workload == "rpc":
        return {"agents": {"a1": agents["a1"]}}
    if workload == "chain5":
        for name, after in itertools.pairwise(CHAIN):
            agents[name]["can_call"] = [{"agent": after, "condition": "ok"}]
        return {"agents": agents}
    agents[SOURCE]["can_call"] = [{"agent": branch} for branch in BRANCHES]
    for branch in BRANCHES:
        agents[branch]["can_call"] = [{"agent": JOIN}]
    agents[JOIN]["wait_for"] = BRANCHES
    return {"agents": agents}
