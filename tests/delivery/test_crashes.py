"""Processes that die, and messages that kill them."""

import os
import shutil
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from agentmesh.bus.streams import Stream
from tests.delivery.processes import noted, obedient
from tests.support.client import eventually

TOPIC = "x" * 40


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    """One agent with 40 stateless subscriptions to a topic stands for 40 subscribers."""
    subscriptions = [{"topic": TOPIC[: n + 1], "kind": "prefix", "mode": "stateless"} for n in range(len(TOPIC))]
    with obedient(tmp_path_factory.mktemp("crashes"), worker={"subscriptions": subscriptions}) as mesh:
        yield mesh


def test_a_publish_that_a_crash_cut_short_is_completed_by_its_repeat(mesh):
    body = {"topic": TOPIC, "payload": {"pad": "x" * 2**20}, "idempotency_key": "cut", "schema_name": "cut"}

    async def stored(bus):
        return len(await bus.store.counts(Stream.LOG))

    async def kill_once_it_has_begun(bus):
        """The gateway runs only in short turns, so that it cannot finish while this process is held up."""
        while await stored(bus) == before:
            os.kill(gateway, signal.SIGCONT)
            time.sleep(0.002)
            os.kill(gateway, signal.SIGSTOP)
        os.kill(gateway, signal.SIGKILL)
        return await stored(bus) - before

    before, gateway = mesh.on_bus(stored), mesh.pids["gateway"]
    os.kill(gateway, signal.SIGSTOP)
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(mesh.post, "/v1/publish", **body)
        assert mesh.on_bus(kill_once_it_has_begun) < len(TOPIC)
    assert isinstance(first.exception(), httpx.TransportError)
    eventually(lambda: mesh.pids["gateway"] != gateway)
    mesh.ready()
    ack = mesh.post("/v1/publish", **body)
    assert ack["enqueued_recipient_count"] == len(TOPIC)
    eventually(lambda: len(noted(mesh, "ended", schema_name="cut")) >= len(TOPIC))
    assert Counter(call["run_id"] for call in noted(mesh, schema_name="cut")) == Counter(ack["run_ids"])


def test_a_sends_timeout_outlives_the_gateway(tmp_path):
    with obedient(tmp_path, away={"replicas": 0}) as mesh:
        mesh.send("away", wait="none")
        send = mesh.send("away", timeout=3, wait="none")
        eventually(lambda: len(mesh.get("/v1/runs")["items"]) == 2)
        mesh.kill("gateway", signal.SIGTERM)
        mesh.ready()
        eventually(lambda: mesh.read(send)["steps"][0]["status"] == "undeliverable")


def test_idempotency_outlives_a_restart_of_everything(mesh):
    def ask():
        ack = mesh.post("/v1/publish", topic="x", payload="kept", idempotency_key="event")
        mesh.read(ack["run_ids"][0], wait="end")
        run = mesh.run("kept", agent="worker", idempotency_key="run")
        return [ack, run, *(mesh.send("worker", "kept", key=key, idempotency_key=f"to {key}") for key in (None, "k"))]

    first = ask()
    mesh.restart()
    assert ask() == first
    mesh.send("worker", key="k")
    assert len(noted(mesh, input="kept")) == 4
    assert mesh.http.post("/v1/runs", json={"agent": "worker", "input": 2, "idempotency_key": "run"}).status_code == 409


@pytest.mark.parametrize(
    ("victim", "key"),
    [
        ("agent", None),
        pytest.param("agent", "k", marks=pytest.mark.outside),
        pytest.param("sidecar", None, marks=pytest.mark.outside),
        pytest.param("sidecar", "k", marks=pytest.mark.outside),
    ],
)
def test_a_message_that_kills_fails_alone(mesh, victim, key):
    start = f"{victim}-{key}"
    innocent = [mesh.send("worker", {"until": start, "sleep": 0.3}, key=key and f"i{n}", wait="none") for n in range(3)]
    killer = mesh.send("worker", {"until": start, "kill": victim}, key=key, wait="none")
    eventually(lambda: all(noted(mesh, run_id=send["run_id"]) for send in [*innocent, killer]))
    behind = mesh.send("worker", key=key, wait="none")
    (mesh.folder / start).touch()
    run = mesh.read(killer, wait="end")
    assert (run["status"], run["steps"][0]["status"]) == ("failed", "handler_error")
    assert [mesh.read(send, wait="end")["status"] for send in [*innocent, behind]] == ["completed"] * 4
    assert len(noted(mesh, run_id=killer["run_id"])) <= 4


def test_the_one_message_left_between_two_that_were_done_is_found_again(mesh):
    """NATS 2.9 loses sight of it, if all three have one subject."""
    first, left, last = (mesh.send("worker", {"until": key}, key=key, wait="none") for key in ("1st", "2nd", "3rd"))
    for name, send, queued in (("3rd", last, 2), ("1st", first, 1)):
        (mesh.folder / name).touch()
        mesh.read(send, wait="end")
        eventually(lambda queued=queued: mesh.on_bus(lambda bus: bus.store.counts(Stream.KEYED)) == {"worker": queued})
    mesh.kill("worker.0.sidecar", signal.SIGINT)
    eventually(lambda: len(noted(mesh, run_id=left["run_id"])) == 2)
    (mesh.folder / "2nd").touch()
    assert mesh.read(left, wait="end")["status"] == "completed"


@pytest.mark.outside
def test_a_message_that_the_broker_kept_after_its_ack_is_cleared(mesh, tmp_path):
    """The queue's files are put back as they were before the ack, which is what a kill at that moment leaves."""

    def queued():
        return mesh.on_bus(lambda bus: bus.store.counts(Stream.WORK))

    send = mesh.send("worker", {"until": "copied"}, wait="none")
    eventually(lambda: noted(mesh, run_id=send["run_id"]))
    (messages,) = mesh.data.glob("nats/**/*_work/msgs")
    shutil.copytree(messages, tmp_path / "msgs")
    (mesh.folder / "copied").touch()
    eventually(lambda: not queued())
    mesh.stop()
    shutil.rmtree(messages)
    shutil.copytree(tmp_path / "msgs", messages)
    mesh.start()
    eventually(lambda: not queued())
    assert len(noted(mesh, run_id=send["run_id"])) == 1
