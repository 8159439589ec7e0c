"""A mesh to measure: real processes, as `agentmesh up` starts them, on the nats-server that is on PATH."""

import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import yaml

from agentmesh.bus.connection import Bus
from agentmesh.local.mesh import LocalMesh
from agentmesh.local.running import read_running
from agentmesh.settings import BusSettings
from agentmesh.spec.load import LoadedMesh, load
from benchmarks.measure import Meter

ROOT = Path(__file__).parent.parent


class Bench:
    def __init__(self, local, http, data):
        self.local, self.http, self.data = local, http, data
        self._url = local.url
        self.meter = Meter(lambda: {label: process.pid for label, process in local.processes.items() if process.pid})

    async def post(self, path, **body):
        async with self.http.post(self._url + path, json=body) as answer:
            return await _json(answer)

    async def run(self, workload, message):
        """The yields of the run's last agent, in the form that `workloads.check` wants."""
        (result,) = (await self.post("/v1/runs?wait=end", input=message))["result"].values()
        return result

    async def get(self, path, token=None):
        async with self.http.get(
            self._url + path, headers={"Authorization": f"Bearer {token or self.local.token}"}
        ) as answer:
            return await _json(answer)

    @asynccontextmanager
    async def bus(self):
        running = read_running(self.data)
        bus = await Bus.connect(BusSettings(mesh=running.mesh, nats_url=running.nats_url))
        try:
            yield bus
        finally:
            await bus.close()


@asynccontextmanager
async def serve(mesh, *, sync=False):
    """`mesh` is a dict. Its handlers are found from the repository's root, as in `benchmarks.workloads:a1`."""
    with tempfile.TemporaryDirectory(prefix="agentmesh-") as name:
        file, data = Path(name, "bench.yaml"), Path(name, "data")
        file.write_text(yaml.safe_dump(mesh, sort_keys=False))
        async with LocalMesh(LoadedMesh(load(file).mesh, ROOT, []), data, _say, sync=sync) as local:
            await local.ready()
            headers = {"Authorization": f"Bearer {local.token}"}
            async with aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0)) as http:
                yield Bench(local, http, data)


def report(name, figure, target, is_met):
    print(f"{name}: {figure} (target: {target}; {'met' if is_met else 'MISSED'})", flush=True)


async def _json(answer):
    if answer.status != 200:
        raise RuntimeError(f"{answer.status}: {await answer.text()}")
    return await answer.json()


def _say(label, line):
    print(label, line, file=sys.stderr)
