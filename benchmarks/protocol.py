"""How one system is measured on one workload. It is the same for agentmesh and for every peer."""

import json
from functools import partial

from benchmarks import workloads
from benchmarks.measure import load

CALLERS = 64


async def measure(run, workload, meter, seconds):
    """Prints the figures as one line of JSON."""
    if workload == "chain5":
        await workloads.check(run, workload, stop="a3", expected="a1a2a3")  # The conditions are real.
    once = partial(workloads.check, run, workload)
    await load(once, meter, CALLERS, seconds=1)
    one, many = await load(once, meter, 1, seconds), await load(once, meter, CALLERS, seconds)
    print(json.dumps({"workload": workload, "one": one, "many": many, "rss_mib": meter.rss_mib()}), flush=True)
