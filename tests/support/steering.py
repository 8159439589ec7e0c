"""Handlers that a test steers, and short ways to look at a run."""

import asyncio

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
