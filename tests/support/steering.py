"""Handlers that a test steers, and short ways to look at a run."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentmesh.bus.revisions import Revisions
from tests.support.client import eventually


async def echo(input_data, context):
    return input_data


async def fail(input_data, context):
    raise RuntimeError("out of order")


class Held:
    """Echoes, but only once the test lets that run go on."""

    def __init__(self):
        self._released, self.interrupted = set(), set()

    def release(self, run):
        self._released.add(run["run_id"])

    async def handle(self, input_data, context):
        try:
            while context["run_id"] not in self._released:
                await asyncio.sleep(0.02)
        except asyncio.CancelledError:
            self.interrupted.add(context["run_id"])
            raise
        return input_data


def statuses(mesh, run):
    return [(step["agent"], step["status"]) for step in mesh.read(run)["steps"]]


def request_of(mesh, run):
    """The one request that the run waits for."""
    (request,) = eventually(lambda: mesh.approvals(run))
    return request


def make_live(mesh, spec, probe):
    """Apply the mesh, and wait until new runs get it. The agent `probe` is sent empty messages to find that out."""
    mesh.apply(spec)
    revision = mesh.on_bus(lambda bus: Revisions(bus).current_id())
    eventually(lambda: mesh.read(mesh.send(probe))["revision"] == revision)


class Service(ThreadingHTTPServer):
    """Echoes for the `url` agents of a `running` mesh. Its record of calls outlives every crash there."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Echo)
        self.url, self.calls = f"http://127.0.0.1:{self.server_port}/", []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def calls_of(self, run, agent):
        """Each has `input` and `context`."""
        return [
            c for c in list(self.calls) if (c["context"]["run_id"], c["context"]["agent"]) == (run["run_id"], agent)
        ]


class _Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.calls.append(call)
        body = json.dumps(call["input"]).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
