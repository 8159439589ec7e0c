"""The CPU that a run of five steps takes with tracing off and on: `python -m benchmarks.tracing [--runs N]`."""

import argparse
import asyncio
import os

from benchmarks import workloads
from benchmarks.harness import report, serve
from benchmarks.measure import load
from tests.protocols.servers import script

WARM_UP_RUNS, CALLERS, SPANS_A_RUN = 100, 16, 6


async def measure(runs, receiver=None):
    """Milliseconds of CPU a run: of the whole mesh, and of its gateway."""
    async with serve(workloads.mesh("chain5")) as bench:

        async def run(_, message):
            (output,) = (await bench.post("/v1/runs?wait=end", input=message))["result"].values()
            return output

        async def cpu_after(count, total):
            await load(lambda: workloads.check(run, "chain5"), bench.meter, CALLERS, runs=count)
            await bench.get("/v1/runs?limit=1")  # The log has been read to its end.
            async with asyncio.timeout(60):
                while receiver and receiver.get("/count").json() < total * SPANS_A_RUN:
                    await asyncio.sleep(0.2)
            return {label: used for label, used in bench.meter.cpu_seconds().items() if label != "caller"}

        before, after = await cpu_after(WARM_UP_RUNS, WARM_UP_RUNS), await cpu_after(runs, WARM_UP_RUNS + runs)
    used = {label: (after[label] - before[label]) / runs * 1e3 for label in after}
    return sum(used.values()), used["gateway"]


async def main(runs):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        del os.environ[name]
    off, gateway_off = await measure(runs)
    with script("otlp_receiver.py") as receiver:
        os.environ.update(OTEL_EXPORTER_OTLP_ENDPOINT=str(receiver.base_url), OTEL_BSP_SCHEDULE_DELAY="500")
        on, gateway_on = await measure(runs, receiver)
        spans, wanted = receiver.get("/count").json(), (WARM_UP_RUNS + runs) * SPANS_A_RUN
    print(f"chain5, tracing off: {off:.2f} ms of CPU a run, {gateway_off:.2f} of it in the gateway")
    print(f"chain5, every run traced: {on:.2f} ms of CPU a run, {gateway_on:.2f} of it in the gateway")
    report("spans received", spans, wanted, spans == wanted)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    asyncio.run(main(parser.parse_args().runs))
