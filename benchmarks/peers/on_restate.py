"""Restate, on one node: a `flow` service calls one service for each agent, each in its own process under Granian.

It is tuned: one partition was the fastest of 1, 4 and 24 on two cores, and its metrics are off.
"""

import asyncio
import sys
from pathlib import Path

import restate

from benchmarks import workloads
from benchmarks.peers import host

PORTS = {role: 9080 + number for number, role in enumerate(["flow", *workloads.CHAIN])}
SERVER = Path(sys.prefix, "node_modules/@restatedev/restate-server-linux-x64/bin/restate-server")
CONFIG = """
node-name = "bench"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
listen-mode = "tcp"
disable-telemetry = true
log-filter = "warn"
default-num-partitions = 1
disable-prometheus = true
rocksdb-perf-level = "disable"
[admin]
disable-web-ui = true
[log-server]
rocksdb-disable-wal-fsync = {no_sync}
"""


def agent_service(name):
    service = restate.Service(name)

    @service.handler(name="handle")
    async def handle(ctx: restate.Context, message: dict) -> dict:
        return workloads.work(name, message)

    return service, handle


AGENTS = {name: agent_service(name) for name in workloads.CHAIN}
flow = restate.Service("flow")


def call(ctx, name, message):
    return ctx.service_call(AGENTS[name][1], arg=message)


@flow.handler()
async def chain5(ctx: restate.Context, message: dict) -> dict:
    return await workloads.orchestrate(lambda name, given: call(ctx, name, given), "chain5", message)


@flow.handler()
async def diamond(ctx: restate.Context, message: dict) -> dict:
    message = await call(ctx, workloads.SOURCE, message)
    branches = [call(ctx, name, message) for name in workloads.BRANCHES]
    await restate.gather(*branches)
    return await call(ctx, workloads.JOIN, workloads.merge([await branch for branch in branches]))


async def role(name):
    from granian.server.embed.asyncio import Server

    app = restate.app([flow if name == "flow" else AGENTS[name][0]], protocol="bidi")
    await Server(
        app, address="127.0.0.1", port=PORTS[name], interface="asginl", http="2", websockets=False, backpressure=1024
    ).serve()


async def caller(options):
    import aiohttp

    (host.DATA / "restate.toml").write_text(CONFIG.format(no_sync=str(not options.sync).lower()))
    host.spawn("restate-server", SERVER, "--no-logo", "-c", "restate.toml")
    for name in PORTS:
        host.spawn_role(name)
    for port in [9070, 8080, *PORTS.values()]:
        host.wait_for_port(port)
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        for port in PORTS.values():
            await http.post("http://127.0.0.1:9070/deployments", json={"uri": f"http://127.0.0.1:{port}"})
        await asyncio.sleep(3)  # For the partition's leader.

        async def run(workload, message):
            path = "a1/handle" if workload == "rpc" else f"flow/{workload}"
            async with http.post(f"http://127.0.0.1:8080/{path}", json=message) as answer:
                return await answer.json()

        await host.take_turns(run, options)


if __name__ == "__main__":
    host.main(caller, role)
