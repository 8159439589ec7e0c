"""What each system needs, and running one of them by itself on a network of its own. Peers need Debian and root."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

ROOT = Path(__file__).parent.parent.parent
CACHE = Path(tempfile.gettempdir(), "agentmesh-peers")


class System(NamedTuple):
    module: str
    packages: str = ""
    npm: str = ""
    postgres: bool = False
    python: str = sys.executable
    stores: bool = True


SYSTEMS = {
    "agentmesh": System("ours"),
    "Restate": System(
        "on_restate", "restate-sdk==1.5.5 granian==3.0.0 aiohttp", npm="@restatedev/restate-server-linux-x64@1.8.1"
    ),
    "DBOS": System("on_dbos", "dbos==3.9.0", postgres=True),
    "LangGraph": System(
        "on_langgraph", "langgraph==1.3.6 langgraph-checkpoint-postgres==3.3.1 psycopg[binary,pool]", postgres=True
    ),
    "AgentLane": System(
        "on_agentlane", "agentlane==0.22.0", python=os.environ.get("PYTHON312", "python3.12"), stores=False
    ),
}


def install(system):
    """Returns the Python that runs it."""
    if not system.packages:
        return sys.executable
    if system.postgres and not any(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        _call("apt-get", "update", "-qq")
        _call("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "-qq", "postgresql")
    venv = CACHE / system.module
    if not (venv / "ready").exists():
        _call(system.python, "-m", "venv", venv)
        _call(venv / "bin/pip", "install", "-q", "psutil", "uvloop", *system.packages.split())
        if system.npm:
            _call("npm", "install", "--silent", "--ignore-scripts", "--prefix", venv, system.npm)
        (venv / "ready").touch()
    return venv / "bin/python"


@contextmanager
def started(system, workload, *, sync, seconds):
    """Yields a function that gives the system a turn, and returns its figures. The turn that warms it up is over."""
    command = [install(system), "-m", f"benchmarks.peers.{system.module}", "--seconds", seconds, "--workload", workload]
    command += ["--sync"] if sync else []
    if system.packages or (os.geteuid() == 0 and shutil.which("ip")):
        # Loopback alone, and a process namespace that takes every straggler along.
        isolated = ["unshare", "--net", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
        command = [*isolated, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command]
    with tempfile.TemporaryDirectory() as data:
        Path(data).chmod(0o755)
        env = {"PATH": os.environ["PATH"] + ":/usr/sbin", "HOME": data, "PYTHONPATH": str(ROOT), "DO_NOT_TRACK": "1"}
        with subprocess.Popen(list(map(str, command)), env=env, stdin=PIPE, stdout=PIPE, text=True) as process:
            _turn(process)
            yield partial(_turn, process)
            process.communicate()


def _turn(process):
    print(file=process.stdin, flush=True)
    for line in process.stdout:
        if line.startswith('{"one"'):
            return json.loads(line)
    raise RuntimeError(f"it ended before its turn did: {process.args}")


def _call(*argv):
    subprocess.run(list(map(str, argv)), check=True, stdout=sys.stderr)
