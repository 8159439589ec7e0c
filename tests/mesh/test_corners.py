"""Rare orders of events, each of which once went wrong."""

import asyncio
import time
from contextlib import aclosing
from unittest.mock import AsyncMock

import pytest

from agentmesh.bus.admin import agents_in_use
from agentmesh.bus.connection import Bus
from agentmesh.bus.errors import BusUnavailable
from agentmesh.bus.log import Log
from agentmesh.bus.store import Store
from agentmesh.bus.streams import Stream
from agentmesh.bus.tail import BATCH, tail
from agentmesh.gateway.indexer import Indexer
from agentmesh.sidecar.slots import Seat, Slots
from agentmesh.tasks import in_groups
from tests.support.client import eventually
from tests.support.mesh import inline
from tests.support.steering import request_of

RIVAL_STORED, RIVAL_IN_FLIGHT = 10071, 10164
MESH = """
entry: first
manager: {escalate_to: boss}
agents:
  first: {retries: 0, can_call: [{agent: gold, condition: "tier == 'gold'"}]}
  gold: {}
  boss: {agent_type: human, yields: {action: string}}
  lone: {}
"""


async def first(given, context):
    assert "fail" not in given
    return {}


async def lone(given, context):
    await asyncio.sleep(given.get("seconds", 0))
    return {}


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    with inline(MESH, tmp_path_factory.mktemp("corners"), {"first": first, "gold": first, "lone": lone}) as mesh:
        yield mesh


def test_routes_that_a_person_proceeds_past_read_the_callers_context(mesh):
    run = mesh.run({"fail": True}, context={"tier": "gold"})
    assert mesh.approve(mesh.approvals(run)[0], {"action": "proceed"}).is_success
    assert mesh.read(run, wait="end")["result"] == {"gold": {}}
    eventually(lambda: mesh.metric("agentmesh_route_decisions_total", source="first", target="gold", verdict="taken"))


def test_an_open_run_keeps_the_replicas_of_its_revision_and_a_person_has_none(mesh):
    run = mesh.run({"fail": True})
    eventually(lambda: mesh.get("/v1/runs", status="waiting")["items"])
    assert mesh.on_bus(agents_in_use) == {"first", "gold", "lone"}
    mesh.post(f"/v1/runs/{run['run_id']}/cancel")


def test_a_repeated_large_request_is_stored_once(mesh):
    runs = [mesh.send("gold", {"text": "x" * 200_000}, idempotency_key="large")["run_id"] for _ in range(3)]
    assert mesh.on_bus(lambda bus: bus.store.counts(Stream.BLOBS, runs[0])) == {runs[0]: 1}
    assert len(set(runs)) == 1


def test_a_late_repeat_sends_no_second_envelope(mesh, monkeypatch):
    request = {"agent": "lone", "payload": {"seconds": 60}, "wait": "none", "idempotency_key": "late"}
    sent = mesh.send(**request)
    eventually(lambda: mesh.calls_of(sent) and mesh.get("/v1/runs", status="running")["items"])

    async def forget_ids(bus):
        config = (await bus.store.api(f"STREAM.INFO.{bus.store.name(Stream.WORK)}"))["config"]
        await bus.store.api(f"STREAM.UPDATE.{config['name']}", config | {"duplicate_window": 10**8})

    mesh.on_bus(forget_ids)
    monkeypatch.setattr("agentmesh.service.opening.DUPLICATE_WINDOW_SECONDS", 0.1)
    time.sleep(0.5)
    mesh.send(**request)
    assert mesh.on_bus(lambda bus: bus.store.counts(Stream.WORK, "lone")) == {"lone": 1}
    mesh.post(f"/v1/runs/{sent['run_id']}/cancel")


@pytest.mark.parametrize("key", [None, "k"])
def test_a_first_envelope_that_is_lost_is_sent_again(mesh, monkeypatch, key):
    lose = AsyncMock()
    monkeypatch.setattr(Store, "offer", lose)
    sent = mesh.send("lone", key=key)
    assert (sent["status"], lose.call_count, len(mesh.calls_of(sent))) == ("delivered", 1, 1)


def test_a_late_start_whose_write_got_no_answer_still_sends_its_step(mesh, monkeypatch):
    append = Log.append

    async def unanswered_start(log, record):
        seq = await append(log, record)
        if not record.after:
            raise BusUnavailable("no answer")
        return seq

    monkeypatch.setattr(Store, "offer", AsyncMock())
    monkeypatch.setattr(Log, "append", unanswered_start)
    monkeypatch.setattr(Indexer, "_perform_again", AsyncMock())
    assert mesh.send("lone", timeout=20)["status"] == "delivered"


def test_a_caller_who_waits_is_told_when_the_broker_stores_nothing(mesh, monkeypatch):
    monkeypatch.setattr(Store, "offer", AsyncMock())
    monkeypatch.setattr(Store, "put", AsyncMock(side_effect=BusUnavailable("away")))
    monkeypatch.setattr("agentmesh.service.opening.ACCEPT_SECONDS", 0.1)
    assert mesh.http.post("/v1/runs", json={"input": {}}).status_code == 503


def test_a_half_removed_run_is_gone(mesh):
    run = mesh.run(context={"tier": "gold"})["run_id"]

    async def remove_first_record(bus):
        await bus.store.delete(Stream.LOG, (await Log(bus.store).read(run))[0][0])

    mesh.on_bus(remove_first_record)
    assert [mesh.http.get(f"/v1/runs/{run}{part}").status_code for part in ("", "/explain")] == [404, 404]


async def test_a_step_whose_sends_end_one_after_another_gets_its_slot_back():
    slots = Slots(1)
    parent, other = Seat(slots, alone=False), Seat(slots, alone=False)

    async def send():
        async with parent.lent():
            if not slots.taken:
                await slots.take(other)

    async with parent:
        sends = [asyncio.create_task(send()) for _ in range(2)]
        await asyncio.sleep(0)
        slots.leave(other)
        await asyncio.wait_for(asyncio.gather(*sends), 30)
        assert slots.taken == {parent}


def test_a_long_backlog_is_followed_in_full_batches_with_no_gaps(mesh):
    async def batch_sizes(bus):
        await in_groups(bus.store.put(Stream.BLOBS, "backlog", b"x") for _ in range(3 * BATCH + 5))
        async with aclosing(tail(bus, Stream.BLOBS, "backlog", 0, eager=False)) as batches:
            return [len(await anext(batches)) for _ in range(5)]

    assert mesh.on_bus(batch_sizes) == [BATCH, BATCH, BATCH, 5, 0]


@pytest.mark.parametrize(
    ("stream", "code"), [(Stream.LOG, RIVAL_IN_FLIGHT), (Stream.LOG, RIVAL_STORED), (Stream.APPROVALS, RIVAL_IN_FLIGHT)]
)
def test_a_write_that_is_refused_for_a_rival_that_no_read_shows_is_made_again(mesh, monkeypatch, stream, code):
    refusals, request = [b'{"error": {"code": 400, "err_code": %d}}' % code], Bus.request

    async def refuse_once(bus, subject, data, *arguments, **options):
        if refusals and subject.startswith(bus.store.subject(stream, "")) and b"boss" in data:
            return refusals.pop()
        return await request(bus, subject, data, *arguments, **options)

    monkeypatch.setattr(Bus, "request", refuse_once)
    run = mesh.run({"fail": True})
    assert request_of(mesh, run)["agent"] == "boss"
    assert not refusals
    mesh.post(f"/v1/runs/{run['run_id']}/cancel")
