"""A sidecar is killed at each point between its agent's answer and its ack."""

import pytest

from agentmesh.bus.streams import Stream
from tests.support.client import eventually
from tests.support.steering import statuses

pytestmark = pytest.mark.outside
MESH = """
agents:
  fork: {url: URL, can_call: [{agent: left}, {agent: right}]}
  left: {url: URL}
  right: {url: URL}
"""


@pytest.fixture(scope="module")
def mesh(crashable):
    return crashable(MESH)


@pytest.mark.parametrize(
    ("when", "write", "calls"),
    [
        pytest.param("before", "log", 2, id="after the agent's answer"),
        pytest.param("after", "log", 1, id="after the record"),
        pytest.param("after", "work", 1, id="between two dispatches"),
        pytest.param("before", "ack", 1, id="before the ack"),
    ],
)
def test_each_successor_starts_once(mesh, service, when, write, calls):
    with mesh.crashes.at("fork", when, write):
        run = mesh.run({"n": 1}, wait="none")
    assert mesh.read(run, wait="end")["result"] == {"left": {"n": 1}, "right": {"n": 1}}
    eventually(lambda: not mesh.on_bus(lambda bus: bus.store.counts(Stream.WORK)))
    assert [len(service.calls_of(run, name)) for name in ("fork", "left", "right")] == [calls, 1, 1]
    assert len({call["context"]["idempotency_key"] for call in service.calls_of(run, "fork")}) == 1
    assert statuses(mesh, run) == [(name, "delivered") for name in ("fork", "left", "right")]
