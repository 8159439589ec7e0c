"""Kills a gateway or a sidecar at an exact write to the broker. The product has no hook for this.

    with crashing(folder) as crashes, running(MESH, folder) as mesh:
        with crashes.at("gateway", "after", "log", holding='"canceled"'):
            ...  # On leaving, it waits for the crash.

This file is also the `sitecustomize` of the mesh's processes, where it wraps `Store.put` and `Bus.send`.
"""

import asyncio
import json
import os
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from unittest.mock import patch


@contextmanager
def crashing(folder):
    """Processes that start within it can be made to crash."""
    site = folder / "crashing"
    site.mkdir()
    shutil.copy(__file__, site / "sitecustomize.py")
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))):
        yield Crashes(site / "trap.json")


class Crashes:
    def __init__(self, path):
        self._path = path

    def arm(self, process, when, write, *, holding="", nth=1):
        """One process dies, once, "before" or "after" its nth write that matches and holds the text.

        `process` is "gateway", or an agent's name for its sidecars. `write` is a stream, "STREAM.KEY", or "ack" for
        the end of a queue's message. Both may have shell wildcards. It replaces a trap that has not sprung.
        """
        assert when in ("before", "after")
        trap = {"process": process, "when": when, "write": write, "holding": holding, "nth": nth, "id": time.time_ns()}
        draft = self._path.with_suffix(".new")
        draft.write_text(json.dumps(trap))
        draft.replace(self._path)

    def disarm(self):
        self._path.unlink(missing_ok=True)

    @property
    def is_armed(self):
        return self._path.exists()

    @contextmanager
    def at(self, *point, **details):
        self.arm(*point, **details)
        try:
            yield
            deadline = time.monotonic() + 60
            while self.is_armed:
                assert time.monotonic() < deadline, f"no process came to {point} {details}"
                time.sleep(0.02)
        finally:
            self.disarm()


class _Trap:
    def __init__(self, path, process):
        self._path, self._process = path, process
        self._seen, self._turn = Counter(), asyncio.Lock()

    async def around(self, names, data, write):
        trap = self._matching(names, data)
        if trap is None:
            return await write()
        # Writes that would go out together go in turn, so that there is a moment between them.
        async with self._turn:
            self._seen[trap["id"]] += 1
            point = trap["when"] if self._seen[trap["id"]] == trap["nth"] else None
            if point == "before":
                self._spring()
            result = await write()
            if point == "after":
                self._spring()
            return result

    def _matching(self, names, data):
        with suppress(FileNotFoundError):
            trap = json.loads(self._path.read_bytes())
            is_the_write = any(fnmatchcase(name, trap["write"]) for name in names) and trap["holding"].encode() in data
            return trap if is_the_write and fnmatchcase(self._process, trap["process"]) else None

    def _spring(self):
        # Only the replica that gets to remove the file dies.
        with suppress(FileNotFoundError):
            self._path.unlink()
            os.kill(os.getpid(), signal.SIGKILL)


def _install(process):
    from agentmesh.bus.connection import Bus
    from agentmesh.bus.store import Store

    trap, put, send = _Trap(Path(__file__).with_name("trap.json"), process), Store.put, Bus.send

    async def trapped_put(self, stream, key, data, **options):
        return await trap.around([stream, f"{stream}.{key}"], data, lambda: put(self, stream, key, data, **options))

    async def trapped_send(self, subject, data=b"", reply="", header=""):
        if subject.startswith("$JS.ACK.") and not data:
            return await trap.around(["ack"], data, lambda: send(self, subject, data, reply))
        return await send(self, subject, data, reply, header)

    Store.put, Bus.send = trapped_put, trapped_send


if __name__ == "sitecustomize":
    if "agentmesh.gateway" in sys.orig_argv:
        _install("gateway")
    elif "agentmesh.sidecar" in sys.orig_argv:
        _install(os.environ["AGENTMESH_AGENT"])
