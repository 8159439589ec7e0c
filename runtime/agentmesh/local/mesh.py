"""Runs one mesh: starts its `Fleet`, changes it when the mesh changes, and stops it in order."""

import asyncio
import os
import secrets
from collections import defaultdict
from collections.abc import Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Self

from agentmesh.bus import admin
from agentmesh.bus.connection import Bus, persist
from agentmesh.bus.errors import BusError
from agentmesh.bus.revisions import Revisions
from agentmesh.local import programs
from agentmesh.local.broker import broker
from agentmesh.local.errors import CannotStart
from agentmesh.local.fleet import GATEWAY, NATS, Fleet, Probe
from agentmesh.local.liveness import Liveness
from agentmesh.local.ports import free_port, is_free, is_listening, is_ready
from agentmesh.local.running import Running, claimed, read_running, write_running
from agentmesh.local.supervisor import Program, Say
from agentmesh.settings import BusSettings, GatewaySettings
from agentmesh.spec.agent import Agent
from agentmesh.spec.load import LoadedMesh
from agentmesh.tasks import Tasks, every

_OWN_BROKER_SECONDS, _OUTSIDE_BROKER_SECONDS = 120.0, 10.0


class LocalMesh:
    """An async context manager."""

    def __init__(
        self,
        loaded: LoadedMesh,
        data: Path,
        say: Say,
        *,
        port: int | None = None,
        nats_url: str | None = None,
        sync: bool = True,
    ) -> None:
        """With `nats_url` it starts no broker. Without `sync`, a power cut can lose runs."""
        self.loaded, self._data, self._outside_url, self._sync = loaded, data.absolute(), nats_url, sync
        self._port = port or free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.token, self.approver_token = _tokens(read_running(self._data))
        self._fleet = Fleet(say, self._note_running)
        self.processes = self._fleet.processes
        self._seats: defaultdict[str, programs.Seat] = defaultdict(programs.Seat)
        self._agents: dict[str, Agent] = {}
        """Those that have processes: the mesh's own, and removed ones that open runs still need."""
        self._changing = asyncio.Lock()
        self._exit = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await self._start(stack)
            self._exit = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit.aclose()

    async def apply(self, loaded: LoadedMesh, restart: Collection[str] = ()) -> None:
        """Make a changed mesh live. Only the agents whose processes it changes are restarted, and those named."""
        if loaded.mesh.name != self.loaded.mesh.name:
            raise CannotStart(f"name: {loaded.mesh.name!r} is another mesh than the one that is up; start it by itself")
        self._programs_for(loaded.mesh.agents)  # An agent that cannot run here is refused before anything changes.
        async with self._changing:
            try:
                await self._publish(loaded)
                self.loaded = loaded
                await self._reconcile(restart)
            except BusError as error:
                raise CannotStart(str(error)) from None
            except TimeoutError:
                raise CannotStart("NATS does not answer for JetStream; start it with `-js`") from None

    async def ready(self) -> None:
        """Return once every process answers. A service elsewhere may well be down: its work waits for it."""
        probes: dict[str, Probe] = {GATEWAY: partial(is_ready, self._port)}
        for label in sorted(self.processes):
            replica, _, part = label.rpartition(".")
            agent = self.loaded.mesh.agents.get(replica.partition(".")[0])
            if agent and not (agent.url or agent.a2a):
                seat = self._seats[replica]
                probes[label] = (
                    partial(is_listening, seat.agent_port) if part == "agent" else partial(is_ready, seat.port)
                )
        await self._fleet.until_up(probes)

    async def _start(self, stack: AsyncExitStack) -> None:
        stack.enter_context(claimed(self._data))
        if not is_free(self._port):
            raise CannotStart(f"port {self._port} is taken, or is not ours to use; choose another with --port")
        stack.push_async_callback(self._fleet.stop_broker)
        await self._connect()
        stack.push_async_callback(self._bus.close)
        stack.push_async_callback(self._fleet.stop_mesh)
        await self.apply(self.loaded)
        tasks = Tasks()
        stack.push_async_callback(tasks.cancel)
        tasks.start(every(2, self._stop_removed_agents))
        if NATS in self.processes:
            tasks.start(every(5, Liveness(self.processes[NATS], self._data).probe))

    async def _connect(self) -> None:
        name = self.loaded.mesh.name
        if self._outside_url:
            self._settings = programs.outside_bus(name, self._outside_url)
        else:
            program, url = broker(self._data, sync=self._sync)
            self._settings = BusSettings(mesh=name, nats_url=url)
            self._fleet.start(NATS, program)
            await self._fleet.until_up({NATS: partial(is_listening, int(url.rpartition(":")[2]))})
        try:
            self._bus = await Bus.connect(self._settings)
        except BusError as error:
            raise CannotStart(f"{error}; check --nats" if self._outside_url else str(error)) from None

    async def _publish(self, loaded: LoadedMesh) -> None:
        async with asyncio.timeout(_OUTSIDE_BROKER_SECONDS if self._outside_url else _OWN_BROKER_SECONDS):
            await persist(partial(admin.provision, self._bus, loaded.mesh))
            await persist(partial(Revisions(self._bus).publish, loaded.mesh))

    async def _reconcile(self, restart: Collection[str] = ()) -> None:
        # A removed agent stays until the runs that need it have ended. A revision lacks its `env`, which we may have.
        in_use = await persist(partial(admin.revisions_in_use, self._bus))
        needed = {name: self._agents.get(name, agent) for mesh in in_use for name, agent in mesh.agents.items()}
        self._agents = needed | self.loaded.mesh.agents
        await self._fleet.become(self._programs_for(self._agents), restart)

    async def _stop_removed_agents(self) -> None:
        if self._agents.keys() != self.loaded.mesh.agents.keys():
            async with self._changing:
                await self._reconcile()

    def _programs_for(self, agents: dict[str, Agent]) -> dict[str, Program]:
        folder = self.loaded.folder
        settings = GatewaySettings(
            **asdict(self._settings),
            token=self.token,
            approver_token=self.approver_token,
            port=self._port,
            data_dir="" if self._outside_url else str(self._data),
        )
        of_agents = programs.of_agents(self._settings, agents, self._seats, folder)
        return {GATEWAY: programs.gateway(settings, folder), **of_agents}

    def _note_running(self) -> None:
        pids = {label: process.pid for label, process in self.processes.items() if process.pid}
        tokens = self.token, self.approver_token
        with suppress(OSError):
            write_running(self._data, Running(self.loaded.mesh.name, self.url, *tokens, self._settings.nats_url, pids))


def _tokens(before: Running | None) -> tuple[str, str]:
    """From the environment, or else those of the last start, so that what a user has copied goes on working."""
    kept = (before.token, before.approver_token) if before else (secrets.token_hex(24), secrets.token_hex(24))
    token = os.environ.get("AGENTMESH_TOKEN", "").strip() or kept[0]
    approver_token = os.environ.get("AGENTMESH_APPROVER_TOKEN", "").strip() or kept[1]
    if token == approver_token:
        raise CannotStart(
            "AGENTMESH_TOKEN and AGENTMESH_APPROVER_TOKEN are equal, so a caller could approve; change one"
        )
    return token, approver_token
