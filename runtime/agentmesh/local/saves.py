"""Noticing that a mesh's file or code was saved, and which agents that concerns."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import watchfiles

from agentmesh.local.errors import CannotStart
from agentmesh.local.programs import inherited_env, own_env
from agentmesh.spec.agent import Agent
from agentmesh.spec.load import LoadedMesh

_IMPORT_SECONDS = 120
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh", ".go", ".pl", ".php", ".lua", ".jar")


class Saves:
    """Made before the mesh starts, so that a save during its start is not missed."""

    def __init__(self, file: Path, loaded: LoadedMesh) -> None:
        self._file, self._folder = file.absolute(), loaded.folder
        self._named: set[Path] = set()
        self._seen: dict[Path, tuple[int, int]] = {}
        self.follow(loaded)
        self._seen = self._stamps()

    def follow(self, loaded: LoadedMesh) -> None:
        """Also watch the files that this mesh's commands name."""
        named = {path for agent in loaded.mesh.agents.values() for path in _named_files(agent, self._folder)}
        self._seen = _stamps_of(named - self._named) | self._seen
        self._named |= named

    def __iter__(self) -> Iterator[set[Path]]:
        """The files that changed, each time that some have."""
        while True:
            folders = self._folders()
            # Not recursive: the broker's folder and a virtual environment may well be below.
            events = watchfiles.watch(*folders, recursive=False, yield_on_timeout=True, rust_timeout=500, step=100)
            for number, event in enumerate(events):
                if event or not number:
                    yield from self._changes()
                    if self._folders() != folders:
                        break

    def _changes(self) -> Iterator[set[Path]]:
        before, self._seen = self._seen, self._stamps()
        if changed := {path for path, _ in before.items() ^ self._seen.items()}:
            yield changed

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        return _stamps_of({self._file, *self._named, *_python_files(self._folder)})

    def _folders(self) -> set[Path]:
        return {self._folder, *(path.resolve().parent for path in self._stamps())}


def agents_to_restart(loaded: LoadedMesh, changed: set[Path]) -> list[str]:
    """Any Python file may be imported by any handler. A command is concerned by the code that it names."""
    has_python = any(path.suffix == ".py" for path in changed)
    return [
        name
        for name, agent in loaded.mesh.agents.items()
        if (agent.handler and has_python) or not changed.isdisjoint(_named_files(agent, loaded.folder))
    ]


def try_handlers(agents: Iterable[Agent], folder: Path) -> None:
    """Load each in a process of its own, so that code which cannot start never replaces code that runs."""
    for handler, env in {(agent.handler, tuple(own_env(agent).items())) for agent in agents if agent.handler}:
        command = [sys.executable, "-P", "-m", "agentmesh.local.try_handler", handler]
        try:
            tried = subprocess.run(
                command,
                cwd=folder,
                env=inherited_env() | dict(env),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_IMPORT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise CannotStart(f"{handler} was still loading after {_IMPORT_SECONDS} s") from None
        if tried.returncode:
            raise CannotStart(f"{handler} does not load", tried.stderr.decode(errors="replace").splitlines())


def _named_files(agent: Agent, folder: Path) -> list[Path]:
    """Its program and its scripts. Any other file may be one that it writes, and it would restart for ever."""
    code = [word for number, word in enumerate(agent.command) if not number or word.endswith(_SCRIPTS)]
    return list(_stamps_of(folder / word for word in code))


def _python_files(folder: Path) -> Iterator[Path]:
    """Those in the folder and in its packages. A folder with no Python in it ends the search."""
    for place, folders, files in os.walk(folder):
        sources = [Path(place, name) for name in files if name.endswith(".py") and name[0] not in ".#"]
        is_searched = sources or Path(place) == folder
        folders[:] = [name for name in folders if is_searched and name.isidentifier() and name != "node_modules"]
        yield from sources


def _stamps_of(paths: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    stamps = {}
    for path in paths:
        with suppress(OSError, ValueError):
            status = path.stat()
            stamps[path] = status.st_mtime_ns, status.st_size
    return stamps
