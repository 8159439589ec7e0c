"""A mesh's data folder: who holds it, and the note by which commands find the mesh. Only its owner can read that."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from msgspec import DecodeError, Struct, json

from agentmesh.local.errors import CannotStart

DATA_FOLDER = Path(".agentmesh")
"""By default each mesh keeps its data in a folder of its name, under this one."""
NOTE = "running.json"
_LOCK = "lock"


class Running(Struct, tag_field="v", tag=1):
    mesh: str
    url: str
    token: str
    approver_token: str
    nats_url: str
    pids: dict[str, int]
    """Empty once it has stopped. The tokens stay for the next start."""


def read_running(folder: Path) -> Running | None:
    try:
        return json.decode((folder / NOTE).read_bytes(), type=Running)
    except OSError, DecodeError:
        return None


def write_running(folder: Path, running: Running) -> None:
    draft = folder / f"{NOTE}.new"
    draft.touch(0o600)
    draft.write_bytes(json.format(json.encode(running)))
    draft.replace(folder / NOTE)


def mesh_up_in(folder: Path) -> Running | None:
    """The lock has the last word: a note outlives a kill, and by then another program may have its port."""
    try:
        with (folder / _LOCK).open() as lock:
            running = None if _try_lock(lock, fcntl.LOCK_SH) else read_running(folder)
    except OSError:
        return None
    return running if running and running.pids else None


def meshes_up_near(folder: Path) -> list[Running]:
    """Those of the nearest folder, this one or one above it, that has any."""
    for place in (folder, *folder.parents):
        if found := [running for data in sorted(place.glob(f"{DATA_FOLDER}/*")) if (running := mesh_up_in(data))]:
            return found
    return []


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder, and keep every other mesh out of it."""
    with ExitStack() as stack:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if not any(folder.iterdir()):
                # The folder is ours alone, and will hold tokens and payloads.
                (folder / ".gitignore").write_text("*\n")
            lock = stack.enter_context((folder / _LOCK).open("w"))
        except OSError as error:
            raise CannotStart(f"cannot keep data in {folder} ({error.strerror}); choose another --data") from None
        if not _try_lock(lock, fcntl.LOCK_EX):
            time.sleep(0.1)  # A command that looks for meshes holds it for an instant.
            if not _try_lock(lock, fcntl.LOCK_EX):
                raise CannotStart(f"{folder} is in use by a mesh that is up; stop that, or choose another --data")
        yield


def _try_lock(lock: IO[str], how: int) -> bool:
    try:
        fcntl.flock(lock, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
