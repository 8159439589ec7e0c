"""A nats-server of our own: on loopback, behind a password, with its data in a folder."""

import json
import re
import secrets
import shutil
import subprocess
from pathlib import Path

from agentmesh.local.errors import CannotStart
from agentmesh.local.ports import free_port
from agentmesh.local.programs import inherited_env
from agentmesh.local.supervisor import Program

_OLDEST, _FIRST_TO_SYNC = (2, 9), (2, 10)
_TIMER_SLACK_NANOSECONDS = 10**6
"""Go's monitor thread naps for microseconds while a write is synced. Waking so often took a quarter of NATS's CPU."""


def broker(folder: Path, *, sync: bool = True) -> tuple[Program, str]:
    """The program, and the URL at which it will answer."""
    executable, version = _find_nats_server()
    port, password = free_port(), "p" + secrets.token_hex(24)
    # The server counts what it already stores against the limit, which by default is a share of what is free.
    jetstream: dict[str, object] = {"store_dir": "nats", "max_file_store": shutil.disk_usage(folder).total}
    if sync and version >= _FIRST_TO_SYNC:
        jetstream["sync_interval"] = "always"
    # The monitoring port takes no password, so its path is the secret.
    monitor_port, monitor_path = free_port(), f"/{secrets.token_hex(24)}"
    # Paths are relative, so that no folder's name has to be spelt in the server's own syntax.
    config = {
        "listen": f"127.0.0.1:{port}",
        "authorization": {"user": "agentmesh", "password": password},
        "http": f"127.0.0.1:{monitor_port}",
        "http_base_path": monitor_path,
        "jetstream": jetstream,
        "log_file": "nats.log",
        "logfile_size_limit": 2**24,
    }
    path = folder.absolute() / "nats.conf"
    path.touch(0o600)
    path.write_text(json.dumps(config, indent=2))
    health = monitor_port, f"{monitor_path}/healthz"
    argv = executable, "--config", str(path)
    program = Program(argv, inherited_env(), folder, folder / "nats.log", health, _TIMER_SLACK_NANOSECONDS)
    return program, f"nats://agentmesh:{password}@127.0.0.1:{port}"


def _find_nats_server() -> tuple[str, tuple[int, ...]]:
    executable = shutil.which("nats-server")
    if executable is None:
        raise CannotStart(
            "nats-server is not on PATH: `brew install nats-server`, `apt install nats-server` (it goes in /usr/sbin), "
            "or see https://nats.io/download"
        )
    said = subprocess.run([executable, "--version"], capture_output=True, text=True, check=False).stdout
    match = re.search(r"(\d+)\.(\d+)\.\d+", said)
    if not match or (version := (int(match[1]), int(match[2]))) < _OLDEST:
        raise CannotStart(f"{executable} is too old; agentmesh needs nats-server 2.9 or later")
    return str(Path(executable).absolute()), version
