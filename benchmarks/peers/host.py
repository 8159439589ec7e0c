"""Starts a system's processes and measures it. `benchmarks.speed` runs each system's module through `main`."""

import argparse
import asyncio
import os
import socket
import subprocess
import sys
import time
import traceback
from pathlib import Path

import uvloop

from benchmarks.measure import Meter
from benchmarks.protocol import measure

DATA = Path(os.environ["HOME"])
"""A scratch folder, made for this one measurement."""
_children = {}


def spawn(label, *argv, **options):
    with (DATA / f"{label}.log").open("w") as log:
        _children[label] = subprocess.Popen(
            list(map(str, argv)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=DATA, **options
        )


def spawn_role(role):
    """The system's own module again, as one of its other processes."""
    spawn(role, sys.executable, "-m", sys.modules["__main__"].__spec__.name, "--role", role)


def wait_until(check, what):
    deadline = time.monotonic() + 60
    while not check():
        dead = [label for label, child in _children.items() if child.poll() is not None]
        if dead or time.monotonic() > deadline:
            logs = "".join((DATA / f"{label}.log").read_text()[-2000:] for label in dead)
            raise RuntimeError(f"{what} did not come up\n{logs}")
        time.sleep(0.1)


def wait_for_port(port):
    def is_open():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_open, f"port {port}")


def start_postgres(sync):
    """Returns its URL."""
    programs, data = max(Path("/usr/lib/postgresql").glob("*/bin")), DATA / "postgres"
    as_postgres = {"user": "postgres", "group": "postgres"}
    subprocess.run(["install", "-d", "-o", "postgres", data], check=True)
    initdb = [programs / "initdb", "-N", "-A", "trust", "-E", "UTF8", "--locale=C", data]
    subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, cwd=DATA, **as_postgres)
    settings = [
        "shared_buffers=256MB",
        "dynamic_shared_memory_type=mmap",
        f"synchronous_commit={'on' if sync else 'off'}",
    ]
    flags = [word for setting in settings for word in ("-c", setting)]
    spawn("postgres", programs / "postgres", "-D", data, "-h", "127.0.0.1", "-k", "", *flags, **as_postgres)
    wait_until(lambda: subprocess.call([programs / "pg_isready", "-q", "-h", "127.0.0.1"]) == 0, "postgres")
    return "postgresql://postgres@127.0.0.1:5432/postgres"


async def take_turns(run, options):
    meter = Meter(lambda: {label: child.pid for label, child in _children.items()})
    await measure(run, options.workload, meter, options.seconds)


def main(caller, role=None):
    parser = argparse.ArgumentParser()
    parser.add_argument("--role")
    parser.add_argument("--sync", action="store_true")
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--workload")
    options = parser.parse_args()
    if options.role:
        uvloop.run(role(options.role))
        return

    async def call_then_exit():
        status = 0
        try:
            await caller(options)
        except (Exception, asyncio.CancelledError):
            traceback.print_exc()
            status = 1
        # Some peers leave threads that never end. Our process namespace takes the children along.
        os._exit(status)

    uvloop.run(call_then_exit())
