"""Large payloads, and a mesh that is full."""

import asyncio
import json
import os
import socket
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import pytest

from agentmesh import Client
from agentmesh.bus.errors import StoreFull
from agentmesh.bus.revisions import Revisions
from agentmesh.bus.streams import Stream
from agentmesh.local.broker import broker
from agentmesh.service import admission
from agentmesh.service.refusal import Refusal
from tests.support.client import eventually
from tests.support.mesh import inline

MIB = 2**20
MESH = """
entry: fork
agents:
  fork: {can_call: [{agent: left}, {agent: right}]}
  left: {can_call: [{agent: join}]}
  right: {can_call: [{agent: join}]}
  join: {wait_for: left AND right}
  echo: {subscriptions: [{topic: scan}]}
  copy: {subscriptions: [{topic: scan}]}
  front: {can_call: [{agent: narrow}]}
  narrow: {max_queued: 3, concurrency: 1}
"""
closed = set()


async def echo(input_data, context):
    while context["agent"] in closed:
        await asyncio.sleep(0.02)
    return input_data


async def grow(input_data, context):
    return {"text": context["agent"][0] * input_data["size"]}


async def measure(input_data, context):
    return {name: [len(got["text"]), got["text"][-1]] for name, got in input_data["upstream_yields"].items()}


AGENTS = dict.fromkeys(["fork", "echo", "copy", "front", "narrow"], echo) | {
    "left": grow,
    "right": grow,
    "join": measure,
}


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    with inline(MESH, tmp_path_factory.mktemp("limits"), AGENTS) as mesh:
        yield mesh
        mesh.calls.clear()


def is_told_to_wait(answer):
    return (answer.status_code, answer.headers.get("Retry-After")) == (429, "1")


def test_32_mib_go_there_and_back(mesh):
    data = os.urandom(32 * MIB)
    with Client(mesh.url, mesh.token) as client:
        outcome = client.send_message(data, "echo")
    assert outcome.status == "delivered", outcome.error
    assert sha256(outcome.response).digest() == sha256(data).digest()


@pytest.mark.parametrize("size", [128 * 1024 - 20, 128 * 1024, MIB])
def test_sizes_around_the_brokers_limit_with_a_key(mesh, size):
    assert mesh.send("echo", {"text": "x" * size}, key="k")["response"] == {"text": "x" * size}


@pytest.mark.parametrize("size", [120_000, 17 * MIB])
def test_a_join_may_sum_to_more_than_the_limit(mesh, size):
    assert mesh.run({"size": size})["result"] == {"join": {"left": [size, "l"], "right": [size, "r"]}}


def test_a_payload_over_the_limit_gets_413(mesh):
    body = b'{"agent": "echo", "payload": "%b"}' % (b"x" * 33 * MIB)
    answer = mesh.http.post("/v1/send", content=body)
    assert (answer.status_code, answer.json()["status"]) == (413, "policy_rejected")
    assert "32 MiB" in answer.json()["error"]


def test_a_body_far_over_the_limit_gets_413_before_it_is_sent(mesh):
    head = f"POST /v1/send HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {mesh.token}\r\nContent-Length: {2**30}\r\n\r\n"
    with socket.create_connection((mesh.http.base_url.host, mesh.http.base_url.port), timeout=60) as connection:
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_full_queue_refuses_new_work_and_finishes_what_it_took(mesh):
    closed.update(["front", "narrow"])
    routed = mesh.run(agent="front", wait="none")
    taken = [mesh.send("narrow", wait="none", key=key, idempotency_key=f"n{key}") for key in (None, "a", "b")]
    assert is_told_to_wait(mesh.http.post("/v1/send", json={"agent": "narrow", "payload": {}}))
    assert is_told_to_wait(mesh.http.post("/v1/runs", json={"agent": "front", "input": {}}))
    assert mesh.send("narrow", wait="none", key="a", idempotency_key="na")["run_id"] == taken[1]["run_id"]
    assert mesh.send("echo")["status"] == "delivered"
    closed.remove("front")
    eventually(lambda: len(mesh.read(routed)["steps"]) == 2)
    closed.clear()
    assert {mesh.read(run, wait="end")["status"] for run in [routed, *taken]} == {"completed"}
    assert eventually(lambda: mesh.http.post("/v1/send", json={"agent": "narrow", "payload": {}}).is_success)


def broker_with_quota(folder, **options):
    program, url = broker(folder, **options)
    path = Path(program.argv[-1])
    config = json.loads(path.read_text())
    config["accounts"] = {"mesh": {"users": [config.pop("authorization")], "jetstream": {"max_file": 20 * MIB}}}
    path.write_text(json.dumps(config, indent=2))
    return program, url


def test_a_nearly_full_store_refuses_new_work_and_finishes_what_it_took(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.mesh.broker", broker_with_quota)
    with inline(MESH, tmp_path, AGENTS) as mesh:
        closed.add("fork")
        accepted = mesh.run({"size": MIB}, wait="none")
        too_many_copies = mesh.http.post("/v1/publish", json={"topic": "scan", "payload": "x" * 11 * MIB})
        assert is_told_to_wait(too_many_copies)
        body = {"agent": "fork", "payload": "x" * MIB}
        answers = [mesh.http.post("/v1/send?wait=none", json=body) for _ in range(24)]
        assert answers[0].is_success
        refused = [answer for answer in answers if not answer.is_success]
        assert len(refused) >= 8
        assert all(is_told_to_wait(answer) and "storage" in answer.json()["error"] for answer in refused)
        for answer in filter(lambda answer: answer.is_success, answers):
            mesh.post(f"/v1/runs/{answer.json()['run_id']}/cancel")
        closed.clear()
        assert mesh.read(accepted, wait="end")["status"] == "completed"


def test_retention_makes_room_in_a_store_that_is_full(tmp_path, monkeypatch):
    async def fill(bus):
        for size in (2**19, 2**12, 1):
            with suppress(StoreFull):
                while True:
                    await bus.store.put(Stream.BLOBS, "ballast", b"x" * size)

    monkeypatch.setattr("tests.support.mesh.broker", broker_with_quota)
    with inline(MESH + "retention: 10", tmp_path, AGENTS) as mesh:
        mesh.send("echo", {"text": "x" * 5 * MIB})
        eventually(lambda: mesh.get("/v1/runs", status="completed")["items"])
        mesh.on_bus(fill)
        eventually(lambda: mesh.http.post("/v1/send", json={"agent": "echo", "payload": {}}).is_success)


def test_a_nearly_full_disk_refuses_new_work(mesh, tmp_path, monkeypatch):
    async def admit(bus):
        await admission.Admission(bus.store, str(tmp_path)).admit(
            await Revisions(bus).current.get(), ["echo"], routed=False, size_bytes=2
        )

    mesh.on_bus(admit)
    monkeypatch.setattr(admission, "MIN_FREE_BYTES", 2**60)
    with pytest.raises(Refusal, match="storage is nearly full"):
        mesh.on_bus(admit)
