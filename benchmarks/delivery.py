"""What keys, subscribers and large payloads cost: `python -m benchmarks.delivery [FIGURE ...] [--keys N]`."""

import argparse
import asyncio
import itertools
import statistics
import time

import uvloop

from benchmarks.harness import report, serve
from benchmarks.measure import load

CALLERS = 64
ECHO = {"handler": "benchmarks.delivery:echo", "concurrency": CALLERS}


async def echo(input_data, context):
    return input_data


async def send(bench, payload, key=None):
    answer = await bench.post("/v1/send", agent="echo", payload=payload, key=key)
    assert (answer["status"], answer["response"]) == ("delivered", payload), answer["error"]


async def keyed(options):
    """Each send has a key of its own, so none waits for another. The two kinds take turns."""
    numbers, rounds = itertools.count(), {False: [], True: []}
    async with serve({"agents": {"echo": ECHO}}) as bench:
        await load(lambda: send(bench, {}), bench.meter, CALLERS, runs=500)
        for has_key in [False, True] * 3:
            once = (lambda: send(bench, {}, str(next(numbers)))) if has_key else (lambda: send(bench, {}))
            rounds[has_key].append(await load(once, bench.meter, CALLERS, options.seconds))
    (plain_rate, plain_cpu), (rate, cpu) = (
        [statistics.median(found[name] for found in rounds[has_key]) for name in ("runs_per_s", "cpu_ms")]
        for has_key in (False, True)
    )
    figure = (
        f"{rate / plain_rate:.0%}: {rate:.0f} and {plain_rate:.0f} a second, {cpu:.2f} and {plain_cpu:.2f} ms of CPU"
    )
    report("keyed against unkeyed sends", figure, "at least 70%", rate >= 0.7 * plain_rate)


async def memory(options):
    numbers, sizes = itertools.count(), []
    async with serve({"agents": {"echo": ECHO}}) as bench:
        for _ in range(10):
            await load(lambda: send(bench, {}, str(next(numbers))), bench.meter, CALLERS, runs=options.keys // 10)
            sizes.append(bench.meter.rss_mib()["echo.0.sidecar"])
    figure = f"{sizes[0]:.1f} MiB after the first tenth, {sizes[-1]:.1f} MiB after all"
    report(f"sidecar with {options.keys} distinct keys", figure, "flat, within 5%", sizes[-1] <= 1.05 * sizes[0])


async def publish(options):
    """No replica runs, so this is the cost of the publish alone: storing a run and a delivery for each subscriber."""
    counts, costs = (1, 10, 25, 50), {}
    agents = {
        f"s{n}": ECHO
        | {"replicas": 0, "max_queued": 10**6, "subscriptions": [{"topic": f"to {c}"} for c in counts if n < c]}
        for n in range(max(counts))
    }
    async with serve({"agents": agents}) as bench:
        for count in counts:

            async def once(count=count):
                ack = await bench.post("/v1/publish", topic=f"to {count}", payload={})
                assert ack["enqueued_recipient_count"] == count

            costs[count] = (await load(once, bench.meter, 4, runs=2500 // count))["cpu_ms"] / count
    figure = ", ".join(f"{cost:.2f} ms at {count}" for count, cost in costs.items())
    is_linear = all(costs[more] <= 1.25 * costs[fewer] for fewer, more in itertools.combinations(counts, 2))
    report("CPU of a publish for each subscriber", figure, "linear: it does not rise, within 25%", is_linear)


async def payload(options):
    seconds = {1: [], 10: []}
    async with serve({"agents": {"echo": ECHO}}) as bench:
        for mib in [1, 10] * 8:
            text, began = {"text": "x" * mib * 2**20}, time.perf_counter()
            await send(bench, text)
            seconds[mib].append(time.perf_counter() - began)
            await asyncio.sleep(0.1)
    small, large = (statistics.median(seconds[mib][1:]) for mib in seconds)
    figure = f"{large / small:.1f} times: {large * 1e3:.0f} and {small * 1e3:.0f} ms there and back"
    report("10 MiB against 1 MiB", figure, "at most 12 times", large <= 12 * small)


FIGURES = {figure.__name__: figure for figure in (keyed, memory, publish, payload)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", nargs="*", help=f"any of {', '.join(FIGURES)}; default: all")
    parser.add_argument("--keys", type=int, default=20_000, help="distinct keys; the target is for 100000")
    parser.add_argument("--seconds", type=float, default=2, help="of each round of sends")
    arguments = parser.parse_args()
    for name in arguments.figures or FIGURES:
        uvloop.run(FIGURES[name](arguments))
