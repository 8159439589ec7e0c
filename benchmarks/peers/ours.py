"""agentmesh: HTTP to the gateway, a sidecar and a process for each agent, with validation and metrics on."""

from benchmarks import harness, workloads
from benchmarks.peers import host
from benchmarks.protocol import measure


async def caller(options):
    async with harness.serve(workloads.mesh(options.workload), sync=options.sync) as bench:
        await measure(bench.run, options.workload, bench.meter, options.seconds)


if __name__ == "__main__":
    host.main(caller)
