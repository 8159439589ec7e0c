"""A test's view of a running mesh: its gateway, and where need be, its broker."""

import asyncio
import threading
import time
from contextlib import contextmanager

import httpx
import uvloop
from prometheus_client.parser import text_string_to_metric_families

from agentmesh.bus.connection import Bus
from agentmesh.settings import BusSettings


def eventually(check, seconds=60):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"it never came true; the last value was {value!r}"
        time.sleep(0.05)
    return value


@contextmanager
def background_loop():
    """Yields a function that runs a coroutine on a loop in another thread, and returns its result."""
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


class MeshClient:
    def __init__(self, call):
        self._call = call

    def connect(self, name, url, token, approver_token, nats_url):
        self.name, self.url, self.token, self.approver_token, self.nats_url = name, url, token, approver_token, nats_url
        self.http, self.approver = (
            httpx.Client(
                base_url=url, headers={"Authorization": f"Bearer {t}"}, timeout=100, trust_env=False, verify=False
            )
            for t in (token, approver_token)
        )

    def run(self, input=None, wait="end", **body):
        return self.post(f"/v1/runs?wait={wait}", input={} if input is None else input, **body)

    def send(self, agent, payload=None, wait="end", **body):
        return self.post(f"/v1/send?wait={wait}", agent=agent, payload={} if payload is None else payload, **body)

    def read(self, run, wait="none"):
        """The run with its steps."""
        return self.get(f"/v1/runs/{run if isinstance(run, str) else run['run_id']}", wait=wait)

    def approvals(self, run):
        return _json(self.approver.get("/v1/approvals", params={"run_id": run["run_id"]}))["items"]

    def approve(self, approval, yields, by="tester"):
        return self.approver.post(f"/v1/approvals/{approval['id']}", json={"yields": yields, "by": by})

    def get(self, path, **query):
        return _json(self.http.get(path, params=query))

    def post(self, path, **body):
        return _json(self.http.post(path, json=body))

    def metric(self, name, **labels):
        """The sum of the gateway's samples with these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return sum(
            s.value for f in families for s in f.samples if s.name == name and labels.items() <= s.labels.items()
        )

    def on_bus(self, action):
        """What `await action(bus)` gives."""

        async def connected():
            bus = await Bus.connect(BusSettings(mesh=self.name, nats_url=self.nats_url))
            try:
                return await action(bus)
            finally:
                await bus.close()

        return self._call(connected())


def _json(answer):
    assert answer.is_success, f"{answer.status_code} {answer.text}"
    return answer.json()
