"""The processes under test: one NATS server or three, two gateways, and the mesh's sidecars and agents."""

import asyncio
import json
import os
import signal
import subprocess
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import aiohttp

from agentmesh.bus import admin
from agentmesh.bus.connection import Bus
from agentmesh.bus.errors import BusError
from agentmesh.bus.revisions import Revisions
from agentmesh.local import programs
from agentmesh.local.ports import free_port
from agentmesh.local.supervisor import Program, Supervised
from agentmesh.settings import BusSettings, GatewaySettings
from agentmesh.spec.mesh import Mesh
from agentmesh.tasks import Tasks, every, first_of
from benchmarks.faults.agents import MESH
from benchmarks.faults.proxy import Proxy
from benchmarks.harness import ROOT
from tests.support.crashing import crashing

TOKEN, APPROVER_TOKEN = "caller", "approver"
DISK_MIB = 3072


class Site:
    def __init__(self, folder, servers):
        self.folder, self.calls_file, self.disk = folder, folder / "calls.jsonl", folder / "disk"
        self.servers = {
            f"nats.{n}": {"client": free_port(), "cluster": free_port(), "http": free_port()} for n in range(servers)
        }
        self.proxies = [Proxy(free_port(), ports["client"]) for ports in self.servers.values()]
        self.gateways = [f"http://127.0.0.1:{free_port()}" for _ in range(2)]
        self.processes, self._probes = {}, list(self.gateways)

    def signal(self, label, how):
        """False if the process is between two lives."""
        with suppress(ProcessLookupError, TypeError):
            os.kill(self.processes[label].pid, how)
            return True
        return False

    async def ready(self):
        for url in self._probes:
            while not await self._answers(f"{url}/readyz"):
                await asyncio.sleep(0.1)

    async def _start(self, stack):
        self.http = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        self._output = stack.enter_context((self.folder / "output.log").open("w", buffering=1))
        self.crashes = stack.enter_context(crashing(self.folder))
        stack.push_async_callback(self._stop)
        for name in self.servers:
            self._run(name, self._server(name))
        for proxy in self.proxies:
            await proxy.open()
            stack.callback(proxy.close)
        self.bus = await Bus.connect(_settings(ports["client"] for ports in self.servers.values()), 60)
        stack.push_async_callback(self.bus.close)
        mesh = Mesh.model_validate(MESH)
        await _until_it_works(partial(admin.provision, self.bus, mesh, len(self.servers)))
        await _until_it_works(partial(Revisions(self.bus).publish, mesh))
        self._run_mesh(mesh, _settings(proxy.port for proxy in self.proxies))
        probes = Tasks()
        probes.start(every(1, self._restart_unhealthy_servers))
        stack.push_async_callback(probes.cancel)
        await first_of(self.ready(), self._fail_at_first_exit())

    async def _fail_at_first_exit(self):
        while not (dead := [process for process in self.processes.values() if process.exits]):
            await asyncio.sleep(0.2)
        raise RuntimeError(f"{dead[0].label} does not start: see {self.folder}/output.log")

    def _run_mesh(self, mesh, bus):
        for number, url in enumerate(self.gateways):
            port = int(url.rpartition(":")[2])
            settings = GatewaySettings(**asdict(bus), token=TOKEN, approver_token=APPROVER_TOKEN, port=port)
            self._run(f"gateway.{number}", programs.gateway(settings, ROOT))
        seats = defaultdict(programs.Seat)
        for label, program in programs.of_agents(bus, mesh.agents, seats, ROOT).items():
            replica, _, part = label.rpartition(".")
            self._run(f"{part}.{replica}", replace(program, env=program.env | {"CALLS_FILE": str(self.calls_file)}))
        self._probes += [f"http://127.0.0.1:{seat.port}" for seat in seats.values()]

    def _server(self, name):
        ports, store = self.servers[name], self.disk if name == "nats.0" else self.folder
        config = {
            "server_name": name.replace(".", "-"),
            "listen": f"127.0.0.1:{ports['client']}",
            "http": f"127.0.0.1:{ports['http']}",
            "jetstream": {"store_dir": str(store / name), "max_file_store": 2**34},
        }
        if len(self.servers) > 1:
            routes = [f"nats://127.0.0.1:{other['cluster']}" for other in self.servers.values()]
            config["cluster"] = {
                "name": "faults",
                "listen": f"127.0.0.1:{ports['cluster']}",
                "routes": routes,
                "no_advertise": True,
            }
        (self.folder / f"{name}.conf").write_text(json.dumps(config, indent=2))
        return Program(("nats-server", "--config", f"{name}.conf"), dict(os.environ), self.folder)

    async def _restart_unhealthy_servers(self):
        """A server that has met a full disk stores no more until it restarts. The chart's liveness probe does this."""
        for name, ports in self.servers.items():
            with suppress(aiohttp.ClientError, TimeoutError):
                url = f"http://127.0.0.1:{ports['http']}/healthz"
                async with self.http.get(url, timeout=aiohttp.ClientTimeout(1)) as answer:
                    ports["unhealthy"] = 0 if answer.ok else ports.get("unhealthy", 0) + 1
                if ports["unhealthy"] >= (5 if len(self.servers) == 1 else 20):
                    ports["unhealthy"] = 0
                    self.signal(name, signal.SIGKILL)

    async def _answers(self, url):
        with suppress(aiohttp.ClientError):
            async with self.http.get(url) as answer:
                return answer.ok

    def _run(self, label, program):
        self.processes[label] = Supervised(label, program, lambda *said: print(*said, file=self._output), lambda: None)

    async def _stop(self):
        await asyncio.gather(*(process.stop(signal.SIGKILL, 1) for process in self.processes.values()))


@asynccontextmanager
async def site(folder: Path, servers, small_disk):
    """With `small_disk`, which needs root, the first server's store is a file system that can be filled."""
    made = Site(folder, servers)
    made.disk.mkdir()
    async with AsyncExitStack() as stack:
        if small_disk:
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_MIB}m", "none", made.disk], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", made.disk])
        await made._start(stack)
        yield made


def _settings(ports):
    return BusSettings(mesh=MESH["name"], nats_url=",".join(f"nats://127.0.0.1:{port}" for port in ports))


async def _until_it_works(action):
    """A cluster refuses much until it has a leader."""
    for _ in range(120):
        with suppress(BusError):
            return await action()
        await asyncio.sleep(0.5)
    return await action()
