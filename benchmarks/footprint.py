"""What a mesh costs at rest, under many slow calls, with many agents, and with many stored runs."""

import argparse
import asyncio
import os
import signal
import statistics
import time
from functools import partial

import uvloop

from benchmarks import workloads
from benchmarks.harness import report, serve
from benchmarks.measure import load

SIDECAR = "a1.0.sidecar"
FLAT = 1.15
"""Within the noise of two measurements on a shared machine."""


async def slow(message, context):
    await asyncio.sleep(5)
    return message


async def at_rest():
    async with serve(workloads.mesh("rpc")) as bench:
        await cpu_ms(bench, "rpc", seconds=3)
        mib = bench.meter.rss_mib()[SIDECAR]
        report("a sidecar's memory after load", f"{mib:.0f} MiB", "64 MiB", mib < 64)
        await asyncio.sleep(3)
        before = bench.meter.cpu_seconds()[SIDECAR]
        await asyncio.sleep(10)
        percent = (bench.meter.cpu_seconds()[SIDECAR] - before) * 10
        report("an idle sidecar", f"{percent:.2f}% of a core", "0.5%", percent < 0.5)
        seconds = statistics.median([await restart_seconds(bench) for _ in range(3)])
        report("a sidecar is ready after", f"{seconds:.2f} s", "1.5 s", seconds < 1.5)


async def restart_seconds(bench):
    await asyncio.sleep(1)
    process = bench.local.processes[SIDECAR]
    pid, began = process.pid, time.perf_counter()
    os.kill(pid, signal.SIGKILL)
    while process.pid in (pid, None):
        await asyncio.sleep(0.005)
    await bench.local.ready()
    return time.perf_counter() - began


async def slow_calls():
    async with serve({"agents": {"a1": {"handler": "benchmarks.footprint:slow", "concurrency": 1000}}}) as bench:
        began = time.perf_counter()
        results = await asyncio.gather(*(bench.run("", {"n": n}) for n in range(1000)))
        seconds = time.perf_counter() - began
        assert results == [{"n": n} for n in range(1000)]
        report("1,000 calls of 5 s at once", f"{seconds:.1f} s", "7 s", seconds < 7)


async def many_agents():
    """The other 195 agents lie behind a route that is never taken, with gates among them, and have no replicas."""
    small, large = workloads.mesh("chain5"), workloads.mesh("chain5")
    for mesh in (small, large):
        mesh["entry"] = "a1"
    large["agents"]["a5"]["can_call"] = [{"agent": "b0", "condition": "id < 0"}]
    for n in range(195):
        onward = [{"agent": f"b{m}"} for m in ((n + 1, n + 2) if n % 5 == 0 else (n + 1,)) if m < 195]
        gate = {"wait_for": [f"b{n - 2}", f"b{n - 1}"]} if n % 5 == 2 else {}
        large["agents"][f"b{n}"] = {
            "handler": "benchmarks.workloads:handler",
            "replicas": 0,
            "can_call": onward,
            **gate,
        }
    async with serve(small) as few, serve(large) as many:
        rounds = [[await cpu_ms(bench, "chain5", seconds=2) / 5 for bench in (few, many)] for _ in range(4)]
    five, two_hundred = map(statistics.median, zip(*rounds[1:], strict=True))
    report(
        "CPU a step with 200 agents",
        f"{two_hundred:.2f} ms, against {five:.2f} with 5",
        "no more",
        two_hundred < five * FLAT,
    )


async def many_runs(stored):
    """Two meshes take turns, since the machine's speed drifts in the minutes that it takes to fill one."""
    async with serve(workloads.mesh("rpc")) as few, serve(workloads.mesh("rpc")) as many:
        await cpu_ms(many, "rpc", runs=stored)
        await cpu_ms(few, "rpc", runs=stored // 20)
        before, after = few.meter.rss_mib(), many.meter.rss_mib()
        rounds = [[await cpu_ms(bench, "rpc", runs=stored // 200) for bench in (few, many)] for _ in range(11)]
    cpu_before, cpu_after = map(statistics.median, zip(*rounds, strict=True))
    span = f"from {stored // 20:,} to {stored:,} stored runs"
    report(f"CPU a run {span}", f"{cpu_before:.2f} to {cpu_after:.2f} ms", "flat", cpu_after < cpu_before * FLAT)
    for label in ("gateway", SIDECAR):
        report(
            f"memory of {label} {span}",
            f"{before[label]:.0f} to {after[label]:.0f} MiB",
            "flat",
            after[label] < before[label] * FLAT,
        )
    print(f"memory of NATS {span}: {before['nats']:.0f} to {after['nats']:.0f} MiB")


async def cpu_ms(bench, workload, **amount):
    return (await load(partial(workloads.check, bench.run, workload), bench.meter, 64, **amount))["cpu_ms"]


async def main(options):
    await at_rest()
    await slow_calls()
    await many_agents()
    await many_runs(options.stored)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", type=int, default=200_000, help="how many runs to store")
    uvloop.run(main(parser.parse_args()))
