"""Runs one mesh: starts its processes, changes them when the mesh changes, and stops them in order."""

import asyncio
import fcntl
import os
import secrets
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, closing, suppress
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
from agentmesh.local.ports import free_port, is_free
from agentmesh.local.running import Running, read_running, write_running
from agentmesh.local.supervisor import Program, Supervised
from agentmesh.settings import BusSettings, GatewaySettings
from agentmesh.spec.agent import Agent
from agentmesh.spec.load import LoadedMesh
from agentmesh.tasks import Tasks, every

_BROKER_SECONDS = 120.0
_EXITS_AT_START = 3


class LocalMesh:
    """An async context manager. Processes are labelled `nats`, `gateway`, `NAME.0.sidecar` and `NAME.0.agent`."""

    def __init__(
        self,
        loaded: LoadedMesh,
        data: Path,
        say: Callable[[str, str], None],
        *,
        port: int | None = None,
        nats_url: str | None = None,
        sync: bool = True,
    ) -> None:
        """`say` gets each process's label with each line that it prints. Without `sync`, a power cut can lose runs."""
        self.processes: dict[str, Supervised] = {}
        self._loaded, self._data, self._say, self._sync = loaded, data.absolute(), say, sync
        self._port, self._nats_url = port or free_port(), nats_url or ""
        self.url = f"http://127.0.0.1:{self._port}"
        before = read_running(self._data)
        self.token = os.environ.get("AGENTMESH_TOKEN") or (before.token if before else secrets.token_hex(24))
        self.approver_token = os.environ.get("AGENTMESH_APPROVER_TOKEN") or (
            before.approver_token if before else secrets.token_hex(24)
        )
        self._seats: dict[str, programs.Seat] = defaultdict(programs.Seat)
        self._changing = asyncio.Lock()
        self._has_leftovers = False
        self._known: dict[str, Agent] = {}
        self._exit, self._tasks = AsyncExitStack(), Tasks()

    async def __aenter__(self) -> Self:
        try:
            await self._start()
        except BaseException:
            await self._exit.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit.aclose()

    async def apply(self, loaded: LoadedMesh, *, restart_agents: bool = False) -> None:
        """Make a changed mesh live. Only the processes that it changes are restarted, unless its code changed too."""
        if loaded.mesh.name != self._settings.mesh:
            raise CannotStart(
                f"name: {loaded.mesh.name!r} is another mesh than {self._settings.mesh!r}; start it by itself"
            )
        async with self._changing:
            self._programs_for(loaded)
            await admin.provision(self._bus, loaded.mesh)
            await Revisions(self._bus).publish(loaded.mesh)
            self._loaded = loaded
            await self._reconcile(restart_agents)

    async def ready(self) -> None:
        """Return once every process answers. One that keeps exiting is an error, with what it last printed."""
        exits = {label: process.exits for label, process in self.processes.items()}
        ports = [
            self._port,
            *(
                self._seats[label.removesuffix(".sidecar")].port
                for label in exits
                if label.endswith(".sidecar") and self._needs_to_be_up(label)
            ),
        ]
        for port in ports:
            while not await _is_ready(port):
                self._check_alive(exits)
                await asyncio.sleep(0.05)

    def _needs_to_be_up(self, label: str) -> bool:
        """A service elsewhere may well be down: its work waits for it."""
        agent = self._loaded.mesh.agents.get(label.partition(".")[0])
        return agent is not None and not (agent.url or agent.a2a)

    def _check_alive(self, exits_before: dict[str, int]) -> None:
        for label, process in self.processes.items():
            if process.exits - exits_before.get(label, 0) >= _EXITS_AT_START:
                raise CannotStart("\n".join([f"{label} keeps exiting:", *process.last_words]))

    async def _start(self) -> None:
        if self.token == self.approver_token:
            raise CannotStart(
                "AGENTMESH_TOKEN and AGENTMESH_APPROVER_TOKEN are the same, so a caller could approve; change one"
            )
        self._lock_data()
        if not is_free(self._port):
            raise CannotStart(f"port {self._port} is taken; choose another with --port")
        self._exit.callback(self._note_running)
        self._exit.push_async_callback(self._stop_all, ["nats"], signal.SIGINT, 30)
        has_own_broker = not self._nats_url
        if has_own_broker:
            program, self._nats_url = broker(self._data, sync=self._sync)
            self._run("nats", program)
        self._settings = BusSettings(
            mesh=self._loaded.mesh.name, nats_url=self._nats_url, nats_creds=os.environ.get("AGENTMESH_NATS_CREDS", "")
        )
        self._data_dir = str(self._data) if has_own_broker else ""
        try:
            await self._connect(has_own_broker)
            self._exit.push_async_callback(self._stop_mesh)
            async with asyncio.timeout(_BROKER_SECONDS if has_own_broker else 20):
                await persist(partial(self.apply, self._loaded))
        except (BusError, TimeoutError) as error:
            raise CannotStart(str(error) or "NATS does not answer for JetStream; start it with `-js`") from None
        self._tasks.start(every(2, self._stop_leftovers))

    async def _connect(self, has_own_broker: bool) -> None:
        port, deadline = (
            int(self._nats_url.rpartition(":")[2]) if has_own_broker else 0,
            time.monotonic() + _BROKER_SECONDS,
        )
        while has_own_broker and not await _is_listening(port) and time.monotonic() < deadline:
            self._check_alive({})
            await asyncio.sleep(0.01)
        self._bus = await Bus.connect(self._settings)
        self._exit.push_async_callback(self._bus.close)

    def _lock_data(self) -> None:
        try:
            self._data.mkdir(0o700, parents=True, exist_ok=True)
            lock = self._exit.enter_context((self._data / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotStart(
                f"{self._data} is in use by a mesh that is up; stop that, or choose another --data"
            ) from None
        except OSError as error:
            raise CannotStart(f"cannot keep data in {self._data} ({error.strerror}); choose another --data") from None
        if [path.name for path in self._data.iterdir()] == ["lock"]:
            # The folder is ours alone, and will hold tokens and payloads.
            (self._data / ".gitignore").write_text("*\n")

    def _programs_for(self, loaded: LoadedMesh, leftovers: dict[str, Agent] | None = None) -> dict[str, Program]:
        settings = GatewaySettings(
            **asdict(self._settings),
            token=self.token,
            approver_token=self.approver_token,
            port=self._port,
            data_dir=self._data_dir,
        )
        wanted = {"gateway": programs.gateway(settings, loaded.folder)}
        for name, agent in ((leftovers or {}) | loaded.mesh.agents).items():
            for replica in (f"{name}.{number}" for number in range(0 if agent.agent_type else agent.replicas)):
                parts = programs.replica(self._settings, name, agent, self._seats[replica], loaded.folder)
                wanted |= {f"{replica}.{part}": program for part, program in parts.items()}
        return wanted

    async def _reconcile(self, restart_agents: bool = False) -> None:
        # A removed agent stays until the runs that need it have ended.
        in_use = {
            name: agent for mesh in await admin.revisions_in_use(self._bus) for name, agent in mesh.agents.items()
        }
        leftovers = {
            name: self._known.get(name, agent) for name, agent in in_use.items() if name not in self._loaded.mesh.agents
        }
        self._has_leftovers, self._known = bool(leftovers), leftovers | self._loaded.mesh.agents
        wanted = self._programs_for(self._loaded, leftovers)
        changed = {
            label.rpartition(".")[0]
            for label, process in self.processes.items()
            if "." in label and (wanted.get(label) != process.program or (restart_agents and label.endswith(".agent")))
        }
        await self._stop_all([f"{replica}.sidecar" for replica in changed], signal.SIGTERM, 30)
        await self._stop_all([f"{replica}.agent" for replica in changed], signal.SIGTERM, 2)
        for label in wanted.keys() - self.processes.keys():
            self._run(label, wanted[label])

    async def _stop_leftovers(self) -> None:
        if self._has_leftovers:
            async with self._changing:
                await self._reconcile()

    async def _stop_mesh(self) -> None:
        await self._tasks.cancel()
        ours = [label for label in self.processes if label == "gateway" or label.endswith(".sidecar")]
        await self._stop_all(ours, signal.SIGINT, 5)
        await self._stop_all([label for label in self.processes if label != "nats"], signal.SIGTERM, 1)

    async def _stop_all(self, labels: Iterable[str], how: signal.Signals, patience_seconds: float) -> None:
        stopping = [self.processes[label] for label in labels if label in self.processes]
        await asyncio.gather(*(process.stop(how, patience_seconds) for process in stopping))
        for process in stopping:
            del self.processes[process.label]

    def _run(self, label: str, program: Program) -> None:
        self.processes[label] = Supervised(label, program, self._say, self._note_running)

    def _note_running(self) -> None:
        pids = {label: process.pid for label, process in self.processes.items() if process.pid}
        with suppress(OSError):
            write_running(
                self._data,
                Running(self._loaded.mesh.name, self.url, self.token, self.approver_token, self._nats_url, pids),
            )


async def _is_listening(port: int) -> bool:
    try:
        (await asyncio.open_connection("127.0.0.1", port))[1].close()
    except OSError:
        return False
    return True


async def _is_ready(port: int) -> bool:
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            writer.write(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            return (await reader.readline()).startswith(b"HTTP/1.1 200")
    except OSError:
        return False
