"""Keeps processes running, and leaves none behind."""

import asyncio
import ctypes
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

_SHORT_LIFE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 5.0
_LINES_KEPT = 40
_PR_SET_PDEATHSIG, _PR_SET_TIMERSLACK = 1, 29
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None

Say = Callable[[str, str], None]
"""Gets a process's label with each line that it prints."""


@dataclass(frozen=True)
class Program:
    argv: tuple[str, ...]
    env: dict[str, str] = field(repr=False)
    cwd: Path
    log: Path | None = None
    """Where it reports, if not on its output."""
    health: tuple[int, str] | None = field(default=None, repr=False)
    """The port and path at which it says whether it is well."""
    timer_slack_nanoseconds: int = 0
    """By how much Linux may lengthen its sleeps. 0 is the system's default."""


class Supervised:
    """One program, started again whenever it ends, until it is stopped."""

    def __init__(self, label: str, program: Program, say: Say, on_start: Callable[[], None]) -> None:
        self.label, self.program = label, program
        self.pid: int | None = None
        self.exits = 0
        self.last_words: list[str] = []
        """What it printed before it last ended, and how it ended."""
        self._heard: deque[str] = deque(maxlen=_LINES_KEPT)
        self._say, self._on_start = say, on_start
        self._is_stopping = asyncio.Event()
        self._keeper = asyncio.create_task(self._keep_running())

    async def stop(self, how: signal.Signals, patience_seconds: float) -> None:
        self._is_stopping.set()
        self._signal(how)
        await asyncio.wait([self._keeper], timeout=patience_seconds)
        self._signal(signal.SIGKILL)
        await self._keeper

    def restart(self, why: str) -> None:
        self._say(self.label, why)
        self._signal(signal.SIGKILL)

    async def _keep_running(self) -> None:
        pause = 0.0
        while not self._is_stopping.is_set():
            began = time.monotonic()
            how = await self._run_once()
            if self._is_stopping.is_set():
                return
            self.exits += 1
            self.last_words = [*self._heard, how]
            self._say(self.label, f"{how}; starting it again")
            pause = (
                min(2 * pause + 0.1, _LONGEST_PAUSE_SECONDS) if time.monotonic() - began < _SHORT_LIFE_SECONDS else 0
            )
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_stopping.wait(), pause)

    async def _run_once(self) -> str:
        loop, program = asyncio.get_running_loop(), self.program
        self._heard.clear()
        try:
            # Its own session: Ctrl-C reaches us alone, and we can end it with all that it has started.
            transport, output = await loop.subprocess_exec(
                lambda: _Output(self._hear),
                *program.argv,
                env=program.env,
                cwd=program.cwd,
                stdin=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=partial(_prepare_child, program),
            )
        except (OSError, ValueError) as error:
            return f"cannot start {program.argv[0]!r}: {getattr(error, 'strerror', error)}"
        self.pid = transport.get_pid()
        self._on_start()
        if self._is_stopping.is_set():
            self._signal(signal.SIGKILL)
        await output.exited.wait()
        self._signal(signal.SIGKILL)
        self.pid = None
        with suppress(TimeoutError):
            await asyncio.wait_for(output.ended.wait(), 0.2)
        transport.close()
        code = transport.get_returncode() or 0
        return f"exited with status {code}" if code >= 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"

    def _hear(self, line: str) -> None:
        self._heard.append(line)
        self._say(self.label, line)

    def _signal(self, how: signal.Signals) -> None:
        if self.pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, how)


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, hear: Callable[[str], None]) -> None:
        self.exited, self.ended = asyncio.Event(), asyncio.Event()
        self._hear = hear
        self._rest = b""

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        *lines, self._rest = (self._rest + data).split(b"\n")
        if len(self._rest) > 2**16:
            lines, self._rest = [*lines, self._rest], b""
        for line in lines:
            self._hear(line.decode(errors="replace"))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if self._rest:
            self.pipe_data_received(fd, b"\n")
        self.ended.set()

    def process_exited(self) -> None:
        self.exited.set()


def _prepare_child(program: Program) -> None:
    if _libc:
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        _libc.prctl(_PR_SET_TIMERSLACK, program.timer_slack_nanoseconds)
