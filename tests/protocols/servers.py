"""Other systems, each in a process of its own."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from agentmesh.local.ports import free_port
from tests.support.client import eventually

HERE = Path(__file__).parent


@contextmanager
def script(path, *arguments):
    """Runs `python PATH PORT ...`, and yields a client for that port."""
    port = free_port()
    process = subprocess.Popen([sys.executable, HERE / path, str(port), *map(str, arguments)])
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=60) as http:
            eventually(lambda: process.poll() is not None or answers(http))
            assert process.poll() is None
            yield http
    finally:
        process.kill()
        process.wait()


def answers(http, url="/"):
    try:
        return http.get(url)
    except httpx.ConnectError:
        return False
