"""What width, length and waiting cost a mesh in real processes.

CPU is that of NATS, the gateway and the sidecars. This process is the caller and all of the agents, and is left out.
"""

import argparse
import asyncio
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from statistics import median

from aiohttp import web

from agentmesh.local.ports import free_port
from benchmarks.harness import report, serve
from benchmarks.measure import load

NARROW = 4
STEPS_MEASURED = 4000
LOOPS, STEPS_A_LAP, LAPS_MEASURED = 16, 4, 10
IDLE_SECONDS, PAGES = 10, 15


@asynccontextmanager
async def agents(answer):
    """Serves `await answer(input, context)` as every agent, and gives its URL."""

    async def handle(request):
        call = await request.json()
        return web.json_response(await answer(call["input"], call["context"]))

    server, port = web.ServerRunner(web.Server(handle, access_log=None)), free_port()
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", port).start()
    try:
        yield f"http://127.0.0.1:{port}/"
    finally:
        await server.cleanup()


def fan_out(url, width):
    branches = [f"b{number}" for number in range(width)]
    members = {
        "fork": {"can_call": [{"agent": name} for name in branches]},
        **{name: {"can_call": [{"agent": "join"}]} for name in branches},
        "join": {"wait_for": branches, "can_call": [{"agent": "fork", "condition": "again"}]},
    }
    return {"entry": "fork", "max_steps": 10**6, "agents": {name: a | {"url": url} for name, a in members.items()}}


async def cpu_seconds(bench):
    await bench.get("/v1/routes")  # It waits for the index, whose work is part of a step's cost.
    return sum(used for label, used in bench.meter.cpu_seconds().items() if label != "caller")


async def step_cost_at(width):
    async def answer(given, context):
        return {"again": False, "joined": len(given.get("upstream_yields", ()))}

    async def run_once():
        assert (await bench.post("/v1/runs?wait=end", input={}))["result"]["join"]["joined"] == width

    async with agents(answer) as url, serve(fan_out(url, width)) as bench:
        await load(run_once, bench.meter, callers=8, runs=16)
        before, runs = await cpu_seconds(bench), STEPS_MEASURED // (width + 2)
        await load(run_once, bench.meter, callers=8, runs=runs)
        return (await cpu_seconds(bench) - before) / (runs * (width + 2))


async def width(wide):
    narrow_cost, wide_cost = await step_cost_at(NARROW), await step_cost_at(wide)
    figure = f"{wide_cost * 1e3:.2f} ms against {narrow_cost * 1e3:.2f} ms, {wide_cost / narrow_cost:.2f}x"
    report(f"CPU a step, {wide} wide against {NARROW}", figure, "at most 2x", wide_cost <= 2 * narrow_cost)


async def length(steps):
    """Loops through a gate go round side by side, and stop for each other where the CPU is read."""
    firsts = 1, steps // STEPS_A_LAP
    marks = [lap + more for lap in firsts for more in (0, LAPS_MEASURED)]
    barriers, cpu_at = defaultdict(lambda: asyncio.Barrier(LOOPS)), {}

    async def answer(given, context):
        if context["agent"] == "join":
            lap = given["upstream_yields"]["b0"]["lap"] + 1
            return {"lap": lap, "again": lap <= context["values"]["laps"]}
        if context["agent"] == "fork" and given["lap"] in marks:
            if await barriers[given["lap"]].wait() == 0:
                cpu_at[given["lap"]] = await cpu_seconds(bench)
            await barriers[given["lap"]].wait()
        return given

    async with agents(answer) as url, serve(fan_out(url, 2)) as bench:
        for laps in (LAPS_MEASURED, marks[-1]):  # The first is to warm up.
            body = {"input": {"lap": 0}, "context": {"laps": laps}}
            runs = await asyncio.gather(*(bench.post("/v1/runs?wait=end", **body) for _ in range(LOOPS)))
            assert {run["result"]["join"]["lap"] for run in runs} == {laps + 1}
    early, late = ((cpu_at[n + LAPS_MEASURED] - cpu_at[n]) / (LOOPS * LAPS_MEASURED * STEPS_A_LAP) for n in firsts)
    figure = f"{late * 1e3:.2f} ms against {early * 1e3:.2f} ms, {late / early:.2f}x"
    report(f"CPU a step, from step {steps} against from step 5", figure, "the same, within 15%", late <= 1.15 * early)


async def waiting(count):
    async def run_once():
        assert (await bench.post("/v1/runs", input={"text": "x" * 200}))["status"] == "waiting"

    async with serve({"entry": "reviewer", "agents": {"reviewer": {"agent_type": "human"}}}) as bench:
        empty = await idle_shares(bench)
        await load(run_once, bench.meter, callers=32, runs=count)
        full = await idle_shares(bench)
        parts = ", ".join(f"{label} {share:.2%} against {empty[label]:.2%} with none" for label, share in full.items())
        total = sum(full.values())
        report(f"CPU with {count} waiting", f"{total:.2%} of a core ({parts})", "under 1%", total < 0.01)
        pages = {
            "the first page of requests": ("/v1/approvals", bench.local.approver_token),
            "a page from their middle": (f"/v1/approvals?cursor={count // 2}", bench.local.approver_token),
            "a page of the waiting runs": ("/v1/runs?status=waiting", bench.local.token),
        }
        for name, (path, token) in pages.items():
            before = await cpu_seconds(bench)
            seconds = median([await page_seconds(bench, path, token) for _ in range(PAGES)])
            figure = f"{seconds * 1e3:.0f} ms, with {(await cpu_seconds(bench) - before) / PAGES * 1e3:.0f} ms of CPU"
            report(f"Listing {name}", figure, "under 100 ms", seconds < 0.1)


async def idle_shares(bench):
    await cpu_seconds(bench)
    await asyncio.sleep(4)  # Runs get their rows in the index once they are three seconds old.
    before = bench.meter.cpu_seconds()
    await asyncio.sleep(IDLE_SECONDS)
    after = bench.meter.cpu_seconds()
    return {label: (after[label] - before[label]) / IDLE_SECONDS for label in ("gateway", "nats")}


async def page_seconds(bench, path, token):
    began = time.perf_counter()
    assert len((await bench.get(path, token))["items"]) == 50
    return time.perf_counter() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=64, help="branches of the wide join; 0 leaves it out")
    parser.add_argument("--length", type=int, default=500, help="the late step of the loop; 0 leaves it out")
    parser.add_argument("--waiting", type=int, default=10_000, help="runs that wait for a person; 0 leaves it out")
    sizes = parser.parse_args()
    for measure in (width, length, waiting):
        if size := getattr(sizes, measure.__name__):
            asyncio.run(measure(size))
