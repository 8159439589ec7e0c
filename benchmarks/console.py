"""The calls behind the console's views, with many runs stored: python -m benchmarks.console [--runs N] [--waiting N]"""

import argparse
import asyncio
import statistics
import time

from agentmesh.bus.formats import Record
from agentmesh.bus.index import Index
from agentmesh.bus.journal import opened
from agentmesh.bus.log import Log
from agentmesh.bus.revisions import Revisions
from agentmesh.bus.streams import Stream
from agentmesh.routing.advance import advance
from agentmesh.routing.events import Canceled, Finished, Started
from agentmesh.routing.judge import result_of
from agentmesh.routing.state import Origin
from agentmesh.service.opening import new_run_id
from agentmesh.tasks import in_groups
from benchmarks.harness import report, serve

MESH = {"agents": {"clerk": {"agent_type": "human", "yields": {"ok": "boolean"}}}}
TARGET_MS, FIRST_TARGET_MS = 100, 1000
REPEATS = 9


def record_of(plan, number, *, ends):
    """Every other run is in a session of five, and one in a thousand is canceled."""
    now, session = time.time(), f"customer-{number // 10}" if number % 2 else None
    origin = Origin(new_run_id(), plan.revision, "clerk", now, session_id=session)
    base = opened(plan, origin, Started(result_of({"text": "x" * 200}), at=now))
    if not ends:
        return Record(0, [base.opening], base.position.state, unqueued=True)
    event = Finished(1, result_of({"ok": True}), at=now) if number % 1000 else Canceled(at=now)
    state, entry = advance(plan, base.position.state, event)
    return Record(0, [base.opening, entry], state)


async def fill(bus, ended, waiting):
    plan, log, index = await Revisions(bus).load_current(), Log(bus.store), Index(bus)
    await in_groups((log.append(record_of(plan, n, ends=n < ended)) for n in range(ended + waiting)), size=256)
    while (await index.progress())[1].seq < await bus.store.last_seq(Stream.LOG):
        await asyncio.sleep(0.2)


async def cursor_after(bench, path, pages):
    page = await bench.get(f"{path}?limit=500")
    for _ in range(pages - 1):
        page = await bench.get(f"{path}?limit=500&cursor={page['next']}") if page["next"] else page
    return f"{path}?cursor={page['next']}" if page["next"] else path


async def measure(bench, name, path, token=None):
    times = []
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        await bench.get(path, token)
        times.append((time.perf_counter() - began) * 1e3)
    first, later = times[0], statistics.median(times[1:])
    target = f"{TARGET_MS} ms, and {FIRST_TARGET_MS} ms at first"
    report(name, f"{later:.0f} ms, and {first:.0f} ms at first", target, later < TARGET_MS and first < FIRST_TARGET_MS)


async def main(ended, waiting):
    async with serve(MESH) as bench:
        async with bench.bus() as bus:
            await fill(bus, ended, waiting)
        print(f"{ended} ended runs, and {waiting} that wait for a person")
        await measure(bench, "a filter that matches nothing", "/v1/runs?agent=nobody")
        run = (await bench.get("/v1/runs?status=completed"))["items"][0]["run_id"]
        for name, path in {
            "runs": "/v1/runs",
            "runs, 10,000 further on": await cursor_after(bench, "/v1/runs", 20),
            "runs of a rare status": "/v1/runs?status=canceled",
            "waiting runs": "/v1/runs?status=waiting",
            "the runs of the oldest session": "/v1/runs?session_id=customer-0",
            "sessions": "/v1/sessions",
            "sessions, 1,000 further on": await cursor_after(bench, "/v1/sessions", 2),
            "sessions that match nothing": "/v1/sessions?status=failed",
            "the mesh": "/v1/mesh",
            "one run": f"/v1/runs/{run}",
            "its explanation": f"/v1/runs/{run}/explain",
        }.items():
            await measure(bench, name, path)
        await measure(bench, "the inbox", "/v1/approvals", bench.local.approver_token)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--waiting", type=int, default=1000)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.runs, arguments.waiting))
