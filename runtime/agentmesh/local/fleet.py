"""The processes of one mesh, by label: `nats`, `gateway`, `NAME.0.sidecar` and `NAME.0.agent`."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping

from agentmesh.local.errors import CannotStart
from agentmesh.local.supervisor import Program, Say, Supervised

NATS, GATEWAY = "nats", "gateway"
Probe = Callable[[], Awaitable[bool]]

_EXITS_AT_START = 3
_SLOW_START_SECONDS, _LONGEST_START_SECONDS = 15.0, 300.0
_DRAIN_SECONDS = 30.0


class Fleet:
    def __init__(self, say: Say, on_change: Callable[[], None]) -> None:
        self.processes: dict[str, Supervised] = {}
        self._say, self._on_change = say, on_change

    def start(self, label: str, program: Program) -> None:
        self.processes[label] = Supervised(label, program, self._say, self._on_change)

    async def become(self, wanted: Mapping[str, Program], restart: Collection[str]) -> None:
        """Replace each replica that differs from what is wanted, or whose agent is in `restart`."""
        changed = {
            label.rpartition(".")[0]
            for label, process in self.processes.items()
            if "." in label and (wanted.get(label) != process.program or label.partition(".")[0] in restart)
        }
        # The sidecar goes first: it finishes the calls that its agent has begun.
        await self._stop([f"{replica}.sidecar" for replica in changed], signal.SIGTERM, _DRAIN_SECONDS)
        await self._stop([f"{replica}.agent" for replica in changed], signal.SIGTERM, 2)
        for label in wanted.keys() - self.processes.keys():
            self.start(label, wanted[label])

    async def until_up(self, probes: Mapping[str, Probe]) -> None:
        """Wait for each of these processes to pass its probe. One that keeps exiting, of them all, is an error."""
        exits = {label: process.exits for label, process in self.processes.items()}
        for label, probe in probes.items():
            began, has_said = time.monotonic(), False
            while not await probe():
                self._check_alive(exits)
                waited, what = time.monotonic() - began, "listening on $PORT" if label.endswith(".agent") else "ready"
                if waited > _LONGEST_START_SECONDS:
                    raise CannotStart(f"{label} is not {what} after {_LONGEST_START_SECONDS:g} s")
                if waited > _SLOW_START_SECONDS and not has_said:
                    has_said = True
                    self._say(label, f"is not {what} yet")
                await asyncio.sleep(0.02)

    async def stop_mesh(self) -> None:
        """In a hurry: what is unfinished is taken up at the next start."""
        await self._stop([name for name in self.processes if name.endswith((GATEWAY, ".sidecar"))], signal.SIGINT, 5)
        await self._stop([name for name in self.processes if name != NATS], signal.SIGTERM, 1)

    async def stop_broker(self) -> None:
        await self._stop([NATS], signal.SIGINT, _DRAIN_SECONDS)

    async def _stop(self, labels: Iterable[str], how: signal.Signals, patience_seconds: float) -> None:
        stopping = [self.processes[label] for label in labels if label in self.processes]
        await asyncio.gather(*(process.stop(how, patience_seconds) for process in stopping))
        for process in stopping:
            self.processes.pop(process.label, None)
        if stopping:
            self._on_change()

    def _check_alive(self, exits_before: Mapping[str, int]) -> None:
        for label, process in self.processes.items():
            if process.exits - exits_before.get(label, 0) >= _EXITS_AT_START:
                log = process.program.log
                logged = log.read_text(errors="replace").splitlines()[-3:] if log and log.is_file() else []
                raise CannotStart(f"{label} keeps exiting", [*logged, *process.last_words])
