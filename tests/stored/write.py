"""Writes a data folder for later versions to open: `python -m tests.stored.write`, with NATS 2.9 on PATH.

Run it once for each new format of stored records. An archive that exists is never written again.
"""

import json
import subprocess
import tarfile
import tempfile
from pathlib import Path

import yaml

from agentmesh.bus.formats import VERSION
from agentmesh.bus.streams import Stream
from tests.support.client import eventually
from tests.support.mesh import running
from tests.support.steering import request_of

HERE = Path(__file__).parent
LARGE = {"signed": True, "note": "long " * 40_000}
"""It is stored in chunks."""


def fill(mesh):
    """What the gateway says of the runs, for the test to compare."""
    ended = mesh.run({"signed": False, "note": "first"}, session_id="chat", idempotency_key="first")
    mesh.run({"signed": False})  # It lacks the note, which counts against the route to `archive`.
    waiting = mesh.run(LARGE, session_id="chat")
    spec = yaml.safe_load((HERE / "mesh.yaml").read_text())
    spec["agents"]["archive"]["replicas"] = 0
    mesh.apply(spec)
    queued = mesh.run({"note": "queued"}, agent="archive", wait="none")
    eventually(lambda: len(mesh.on_bus(lambda bus: bus.store.counts(Stream.INDEX, "open.>"))) == 2)
    request = request_of(mesh, waiting)
    return {
        "ended": ended,
        "waiting": waiting["run_id"],
        "queued": queued["run_id"],
        "request": {name: request[name] for name in ("id", "asked_at", "expires_at")},
        "routes": mesh.get("/v1/routes")["items"],
    }


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main():
    assert "v2.9." in subprocess.check_output(["nats-server", "--version"], text=True), "later servers read its files"
    with tempfile.TemporaryDirectory() as name:
        folder, agents = Path(name), {"stored_agents.py": (HERE / "stored_agents.py").read_text()}
        with running((HERE / "mesh.yaml").read_text(), folder, agents) as mesh:
            (folder / "facts.json").write_text(json.dumps(fill(mesh)))
        # The streams alone: the rest of the folder holds passwords and paths, and is made afresh at each start.
        with tarfile.open(HERE / f"format-{VERSION}.tar.xz", "x:xz") as archive:
            for part in ("facts.json", "data/nats"):
                archive.add(folder / part, part, filter=anonymous)


if __name__ == "__main__":
    main()
