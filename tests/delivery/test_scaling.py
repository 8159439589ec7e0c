"""Order by key while replicas come, go and die."""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.delivery.processes import OBEY, noted, obedient
from tests.support.client import eventually

KEYS = [f"key-{n}" for n in range(16)]


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    with obedient(tmp_path_factory.mktemp("scaling"), worker={}) as mesh:
        yield mesh


def scale(mesh, replicas):
    mesh.apply({"agents": {"worker": OBEY | {"replicas": replicas}}})


@contextmanager
def feeding(mesh, name):
    """Keeps a backlog behind every key. Every seventh message fails once."""
    stop, sent = threading.Event(), []

    def feed():
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            orders = {"n": n, "sleep": 0.25, "failures": n % 7 == 3}
            sent.append([mesh.send("worker", orders, key=key, correlation_id=name, wait="none") for key in KEYS])
            if n >= 2:
                mesh.read(sent[n - 2][n % len(KEYS)], wait="end")

    with ThreadPoolExecutor(1) as thread:
        feeder = thread.submit(feed)
        try:
            yield sent
        finally:
            stop.set()
    feeder.result()
    assert {mesh.read(send, wait="end")["status"] for send in sent[-1]} == {"completed"}


def at_work(mesh, replicas):
    """Wait until that many replicas, and no more, have had the keys' latest messages."""
    eventually(lambda: len({call["pid"] for call in noted(mesh)[-2 * len(KEYS) :]}) == replicas)


def in_order(mesh, key, name):
    """The numbers that the key's calls had, with a repeat in a row counted once."""
    return [n for n, _ in itertools.groupby(call["input"]["n"] for call in noted(mesh, key=key, correlation_id=name))]


def test_scaling_up_and_down_neither_reorders_nor_repeats(mesh):
    with feeding(mesh, "scaling") as sent:
        for replicas in (1, 2, 1):
            scale(mesh, replicas)
            at_work(mesh, replicas)
    expected = [(mark, n) for n in range(len(sent)) for _ in range(1 + (n % 7 == 3)) for mark in ("began", "ended")]
    for key in KEYS:
        calls = noted(mesh, None, key=key, correlation_id="scaling")
        assert [(call["mark"], call["input"]["n"]) for call in calls] == expected


def test_a_killed_replicas_keys_go_on_in_order(mesh):
    scale(mesh, 2)
    with feeding(mesh, "killing") as sent:
        at_work(mesh, 2)
        mesh.kill("worker.1.sidecar")
        rounds = len(sent)
        eventually(lambda: len(sent) > rounds + 1)
    for key in KEYS:
        assert in_order(mesh, key, "killing") == list(range(len(sent)))
        retries = sum(n % 7 == 3 for n in range(len(sent)))
        assert len(noted(mesh, key=key, correlation_id="killing")) <= len(sent) + retries + 1


@pytest.mark.outside
def test_order_outlasts_a_killed_broker_and_a_replica_that_was_frozen(mesh):
    scale(mesh, 2)
    with feeding(mesh, "freezing") as sent:
        at_work(mesh, 2)
        mesh.kill("worker.1.sidecar", signal.SIGSTOP)
        try:
            at_work(mesh, 1)
        finally:
            mesh.kill("worker.1.sidecar", signal.SIGCONT)
        at_work(mesh, 2)
        mesh.kill("nats")
        rounds = len(sent)
        eventually(lambda: len(sent) > rounds + 3)
    for key in KEYS:
        assert in_order(mesh, key, "freezing") == list(range(len(sent)))


def test_a_new_replica_takes_keys_that_only_wait_for_a_slot(tmp_path):
    with obedient(tmp_path, worker={"concurrency": 1}) as mesh:
        sent = [mesh.send("worker", {"sleep": 600}, key=f"key-{n}", wait="none") for n in range(1000)]
        eventually(lambda: noted(mesh))
        mesh.apply({"agents": {"worker": OBEY | {"concurrency": 1, "replicas": 2}}})
        eventually(lambda: len({call["pid"] for call in noted(mesh)}) == 2)
        assert len({call["key"] for call in noted(mesh)}) == 2
        assert mesh.read(sent[-1])["status"] == "running"
