"""Meshes for tests, on the real nats-server that is on PATH.

`running` is what `agentmesh up` starts: use it to kill processes, or to run handlers and commands from files.
`inline` has the same gateway and sidecars in this process, with functions for agents. It starts twenty times faster.
"""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

import httpx
import yaml

from agentmesh.bus import admin
from agentmesh.bus.connection import Bus
from agentmesh.bus.revisions import Revisions
from agentmesh.gateway.app import run_gateway
from agentmesh.local.broker import broker
from agentmesh.local.mesh import LocalMesh
from agentmesh.local.ports import free_port
from agentmesh.local.programs import Seat, replicas
from agentmesh.local.running import read_running
from agentmesh.local.supervisor import Supervised
from agentmesh.process import Stop
from agentmesh.sdk.handlers import as_handler
from agentmesh.sdk.server import serving_handler
from agentmesh.settings import BusSettings, GatewaySettings, SidecarSettings
from agentmesh.sidecar.app import run_sidecar
from agentmesh.spec.load import load
from tests.support.client import MeshClient, background_loop, eventually


@contextmanager
def running(mesh, folder, files=None):
    """`mesh` is a path, YAML text or a dict. `files` are written beside it."""
    for name, text in (files or {}).items():
        (folder / name).write_text(text)
    with background_loop() as call:
        client = Running(call, _loaded(mesh, folder), folder)
        client.start()
        try:
            yield client
        finally:
            client.stop()
            print(*client.output, sep="\n")


@contextmanager
def inline(mesh, folder, agents):
    """`agents` maps names to handlers. Give those agents no kind in the mesh."""
    with background_loop() as call:
        client, stack = Inline(call, folder, agents), AsyncExitStack()
        try:
            call(client.start(stack, mesh))
            eventually(client.is_ready)
            yield client
        finally:
            call(stack.aclose())


class Running(MeshClient):
    def __init__(self, call, loaded, folder):
        super().__init__(call)
        self.loaded, self.folder, self.data, self.output = loaded, folder, folder / "data", []
        self._port, self._local = free_port(), None

    def start(self):
        local = LocalMesh(
            self.loaded,
            self.data,
            lambda label, line: self.output.append(f"{label}: {line}"),
            port=self._port,
            sync=False,
        )
        self._local = self._call(local.__aenter__())
        try:
            self.ready()
        except BaseException:
            self.stop()
            raise
        self.connect(
            self.loaded.mesh.name, local.url, local.token, local.approver_token, read_running(self.data).nats_url
        )

    def stop(self):
        if self._local:
            self._call(self._local.__aexit__())
            self._local = None

    def restart(self):
        """Everything, the broker too."""
        self.stop()
        self.start()

    def ready(self):
        self._call(self._local.ready())

    def apply(self, mesh):
        self.loaded = _loaded(mesh, self.folder)
        self._call(self._local.apply(self.loaded))
        self.ready()

    @property
    def pids(self):
        """By label: `nats`, `gateway`, `NAME.0.sidecar`, `NAME.0.agent`."""
        return {label: process.pid for label, process in list(self._local.processes.items())}

    def environment(self, label):
        return self._local.processes[label].program.env

    def kill(self, label, how=signal.SIGKILL):
        """It is started again at once."""
        pid = eventually(lambda: self.pids[label])
        os.kill(pid, how)
        if how in (signal.SIGKILL, signal.SIGTERM):
            eventually(lambda: self.pids[label] != pid)


class Inline(MeshClient):
    def __init__(self, call, folder, agents):
        super().__init__(call)
        self.calls = []
        """(agent, input, context) of every call so far."""
        self._folder, self._agents, self._seats = folder, agents, []

    def calls_of(self, run, agent=None):
        return [call for call in list(self.calls) if call[2]["run_id"] == run["run_id"] and agent in (None, call[0])]

    def is_ready(self):
        try:
            ports = [seat.port for seat in self._seats]
            return self.http.get("/readyz").is_success and all(
                self.http.get(f"http://127.0.0.1:{p}/readyz").is_success for p in ports
            )
        except httpx.TransportError:
            return False

    def apply(self, mesh):
        """Change routes and settings. It starts no new agents."""
        self.on_bus(lambda bus: Revisions(bus).publish(self._checked(mesh)))

    async def start(self, stack, source):
        mesh, stop = self._checked(source), Stop()
        program, nats_url = broker(self._folder, sync=False)
        stack.push_async_callback(Supervised("nats", program, print, lambda: None).stop, signal.SIGKILL, 1)
        settings = BusSettings(mesh=mesh.name, nats_url=nats_url)
        bus = await Bus.connect(settings, 60)
        await admin.provision(bus, mesh)
        await Revisions(bus).publish(mesh)
        await bus.close()
        gateway = GatewaySettings(**asdict(settings), token="caller", approver_token="approver", port=free_port())
        self.connect(mesh.name, f"http://127.0.0.1:{gateway.port}", gateway.token, gateway.approver_token, nats_url)
        work = [run_gateway(gateway, stop)]
        for _, name in replicas(mesh.agents):
            seat, agent = Seat(), mesh.agents[name]
            if name in self._agents:
                await stack.enter_async_context(serving_handler(self._handler(name), "127.0.0.1", seat.agent_port))
            self._seats += [] if agent.url or agent.a2a else [seat]
            work.append(run_sidecar(SidecarSettings(**asdict(settings), **asdict(seat), agent=name), stop))
        processes = asyncio.gather(*work)
        stack.push_async_callback(lambda: processes)
        stack.callback(stop.now)

    def _handler(self, name):
        handler = as_handler(self._agents[name])

        async def recorded(input_data, context):
            self.calls.append((name, input_data, context))
            return await handler(input_data, context)

        return recorded

    def _checked(self, source):
        mesh = _loaded(source, self._folder).mesh
        programs = {
            name: mesh.agents[name].model_copy(update={"command": ["inline"]})
            for name in self._agents
            if name in mesh.agents
        }
        return mesh.model_copy(update={"agents": mesh.agents | programs})


def _loaded(mesh, folder):
    if isinstance(mesh, Path):
        return load(mesh)
    (folder / "mesh.yaml").write_text(mesh if isinstance(mesh, str) else yaml.safe_dump(mesh, sort_keys=False))
    return load(folder / "mesh.yaml")
