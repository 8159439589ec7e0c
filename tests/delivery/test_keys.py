"""Order by key among replicas that stay as they are."""

import asyncio
import itertools
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import eventually
from tests.support.mesh import inline

MESH = """
entry: front
agents:
  front: {can_call: [{agent: cart}]}
  cart: {stateful: true, replicas: 2}
  account: {replicas: 3, concurrency: 4}
  single: {concurrency: 2}
"""
handled, closed = defaultdict(list), set()
numbers = itertools.count()


class Account:
    """Each replica has instances of its own, so a key that moved would show a second number."""

    def __init__(self):
        self.number = next(numbers)

    async def __call__(self, input_data, context):
        key = context["key"]
        handled[key].append(("began", input_data["n"]))
        await asyncio.sleep(0.002)
        while key in closed:
            await asyncio.sleep(0.02)
        handled[key].append(("ended", input_data["n"]))
        if input_data.get("fail") and context["attempt"] == 1:
            raise RuntimeError("once")
        return {"instance": self.number, "key": key}


async def echo(input_data, context):
    return input_data


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    agents = {"front": echo, "cart": Account, "account": Account, "single": Account}
    with inline(MESH, tmp_path_factory.mktemp("keys"), agents) as mesh:
        yield mesh


def in_turn(numbers):
    return [(mark, n) for n in numbers for mark in ("began", "ended")]


def test_each_key_is_handled_one_at_a_time_in_order_through_retries(mesh):
    def feed(key):
        sends = [mesh.send("account", {"n": n, "fail": n == 2}, key=key, wait="none") for n in range(8)]
        return mesh.read(sends[-1], wait="end")

    keys = [f"order-{k}" for k in range(10)]
    with ThreadPoolExecutor(len(keys)) as threads:
        list(threads.map(feed, keys))
    assert [handled[key] for key in keys] == [in_turn([0, 1, 2, 2, 3, 4, 5, 6, 7])] * len(keys)


def test_a_key_stays_with_its_instance_and_no_key_gets_a_fresh_one(mesh):
    def instances(key):
        return {mesh.send("account", {"n": n}, key=key)["response"]["instance"] for n in range(4)}

    # Replicas that have only just started may still be sharing the keys out.
    assert eventually(lambda: all(len(instances(f"stay-{k}")) == 1 for k in range(8)))
    assert len(instances(None)) == 4


@pytest.mark.parametrize("key", ["", " ", "*", ">", "a.b", "a..b", "\r\nNats-Rollup: all", "\x00", "ü🎉", "k" * 4096])
def test_any_text_is_a_key(mesh, key):
    assert mesh.send("account", {"n": 0}, key=key)["response"]["key"] == key


def test_a_slow_key_with_a_long_backlog_holds_up_no_other(mesh):
    """The backlog is more than a replica keeps in memory, and there are more other keys than slots."""
    closed.add("slow")
    backlog = [mesh.send("single", {"n": n, "pad": "x" * 50_000}, key="slow", wait="none") for n in range(200)]
    assert {mesh.send("single", {"n": 0}, key=f"quick-{k}")["status"] for k in range(30)} == {"delivered"}
    assert handled["slow"] == [("began", 0)]
    closed.clear()
    mesh.read(backlog[-1], wait="end")
    assert handled["slow"] == in_turn(range(200))


def test_many_heavy_keys_behind_busy_slots_are_all_handled(mesh):
    closed.update(["heavy-0", "heavy-1"])
    keys = [f"heavy-{k}" for k in range(400)]
    for key in keys:
        mesh.send("single", {"n": 0, "pad": "x" * 40_000}, key=key, wait="none")
    closed.clear()
    assert eventually(lambda: all(handled[key] == in_turn([0]) for key in keys))


def test_a_stateful_agent_takes_the_session_as_its_key(mesh):
    closed.add("visit")
    runs = [mesh.run({"n": n}, session_id="visit", wait="none") for n in range(5)]
    eventually(lambda: all(len(mesh.read(run)["steps"]) == 2 for run in runs))
    assert mesh.run({"n": 0}, session_id="other")["result"]["cart"]["key"] == "other"
    assert len(handled["visit"]) == 1
    closed.clear()
    assert len({mesh.read(run, wait="end")["result"]["cart"]["instance"] for run in runs}) == 1
