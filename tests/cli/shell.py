"""The `agentmesh` command in a process of its own, as a shell would start it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from agentmesh.local.ports import free_port
from agentmesh.local.running import read_running
from tests.support.client import eventually

AGENTMESH = [sys.executable, "-m", "agentmesh"]
EXAMPLES = Path(__file__).parents[2] / "examples"
PERSON = "name: desk\nagents:\n  clerk: {agent_type: human, yields: {ok: boolean}}\n"


def environment(folder, **variables):
    ours = {name: value for name, value in os.environ.items() if not name.startswith("AGENTMESH_")}
    # With bytecode cached, as a user has it, each process starts a quarter sooner.
    return ours | {"TMPDIR": str(folder), "PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": ""} | variables


def agentmesh(folder, *words, **variables):
    command, env = [*AGENTMESH, *map(str, words)], environment(folder, **variables)
    return subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def processes_in(folder):
    """Every process of a mesh works in its folder or in its data folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder):
                found.append(process.cmdline())
    return found


class Up:
    def __init__(self, folder, data, process):
        self.folder, self.data, self.process = folder, data, process

    @property
    def note(self):
        return read_running(self.data)

    @property
    def output(self):
        return (self.folder / "up.log").read_text()

    def stop(self, how):
        self.process.send_signal(how)
        return self.process.wait(60)

    def save(self, name, text, expecting):
        """What `up` says about the save, once it has said this."""
        before = len(self.output)
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").replace(self.folder / name)
        eventually(lambda: expecting in self.output[before:])
        return self.output[before:]


@contextmanager
def up(folder, *words, data=".agentmesh/desk", **variables):
    command = [*AGENTMESH, "up", "mesh.yaml", "--port", str(free_port()), *words]
    with (folder / "up.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment(folder, **variables), stdout=log, stderr=log)
    mesh = Up(folder, folder / data, process)
    try:
        eventually(lambda: "agentmesh console" in mesh.output or process.poll() is not None)
        assert process.poll() is None
        yield mesh
    finally:
        mesh.stop(signal.SIGINT)
        print(mesh.output)
    eventually(lambda: not processes_in(folder), 10)
