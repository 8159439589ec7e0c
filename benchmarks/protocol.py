"""How one system is measured on one workload. It is the same for agentmesh and for every peer."""

import asyncio
import json
import sys
from functools import partial

from benchmarks import workloads
from benchmarks.measure import load

CALLERS = 64
_SETTLING_SECONDS = 0.3
"""So that one system's work in the background does not fall into the next one's turn."""


async def measure(run, workload, meter, seconds):
    """Each line of input is a turn. It is answered with the figures as one line of JSON."""
    if workload == "chain5":
        await workloads.check(run, workload, stop="a3", expected="a1a2a3")  # The conditions are real.
    once = partial(workloads.check, run, workload)
    while await asyncio.to_thread(sys.stdin.readline):
        one, many = await load(once, meter, 1, seconds), await load(once, meter, CALLERS, seconds)
        await asyncio.sleep(_SETTLING_SECONDS)
        print(json.dumps({"one": one, "many": many}), flush=True)
