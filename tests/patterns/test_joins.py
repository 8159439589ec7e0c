"""Joins with uneven, skipped, late and looping branches. One mesh has its gate rewritten for each."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.models.scripted import KEY, ScriptedServer
from tests.support.client import eventually
from tests.support.mesh import inline
from tests.support.patience import patient_queues
from tests.support.steering import Held, echo, make_live

held = Held()


def spec(wait_for):
    """s → a → j, s → x → j, s → b → c → d → j, and j → s for another round."""

    def to(*targets):
        return {"can_call": [{"agent": target} for target in targets]}

    agents = {
        "s": {"can_call": [{"agent": name, "condition": f"'{name}' in take"} for name in "abx"]},
        "a": to("j") | {"yields": {"round": "integer"}},
        "b": to("c"),
        "c": to("d"),
        "d": to("j"),
        "x": to("j"),
        "j": {"wait_for": wait_for, "wait_for_timeout": 300, "replicas": 2},
    }
    agents["j"]["can_call"] = [{"agent": "s", "condition": "again"}]
    return {"entry": "s", "agents": {name: agent | {"retries": 0} for name, agent in agents.items()}}


async def start(input_data, context):
    return {"take": context["values"]["take"], "round": input_data.get("round", 0) + 1}


async def branch(input_data, context):
    values, name = context["values"], context["agent"]
    if name == values.get("fail"):
        raise RuntimeError("out of order")
    if name == values.get("hold"):
        await held.handle(input_data, context)
    await asyncio.sleep(random.Random(context["idempotency_key"]).random() * 0.02)
    return input_data | {"by": name}


async def join(input_data, context):
    round_ = max((arrived["round"] for arrived in input_data.get("upstream_yields", {}).values()), default=1)
    return {"round": round_, "again": round_ < context["values"].get("rounds", 1)}


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    agents = dict.fromkeys("abcdx", branch) | {"s": start, "j": join}
    with patient_queues(), inline(spec("a AND d"), tmp_path_factory.mktemp("joins"), agents) as mesh:
        yield mesh


def gate(mesh, wait_for):
    make_live(mesh, spec(wait_for), probe="c")


def run(mesh, take, wait="end", **values):
    return mesh.run(context={"take": list(take), **values}, wait=wait)


def firings(mesh, started):
    return [input_data for _, input_data, _ in mesh.calls_of(started, "j")]


def until_delivered(mesh, started, *agents):
    eventually(lambda: {s["agent"] for s in mesh.read(started)["steps"] if s["status"] == "delivered"} >= {*agents})


def test_uneven_branches_fire_a_join_once(mesh):
    gate(mesh, "a AND d")
    with ThreadPoolExecutor(10) as pool:
        runs = list(pool.map(lambda _: run(mesh, "ab"), range(200)))
    for ended in runs:
        (joined,) = firings(mesh, ended)
        assert (ended["status"], joined["upstream_yields"].keys()) == ("completed", {"a", "d"})


def test_a_join_gets_the_yields_beside_the_raw_output(mesh):
    gate(mesh, "a AND d")
    (joined,) = firings(mesh, run(mesh, "ab"))
    assert joined["upstream_yields"]["a"] == {"round": 1}
    assert joined["upstream_results"]["a"] == {"round": 1, "by": "a", "take": ["a", "b"]}


def test_an_outsider_rides_along_but_opens_nothing(mesh):
    gate(mesh, "a AND d")
    started = run(mesh, "abx", wait="none", hold="d")
    until_delivered(mesh, started, "a", "x")
    assert not firings(mesh, started)
    held.release(started)
    mesh.read(started, wait="end")
    (joined,) = firings(mesh, started)
    assert joined["upstream_results"].keys() == {"a", "x", "d"}


def test_an_outsider_that_comes_after_the_join_is_an_ordinary_call(mesh):
    gate(mesh, "a AND d")
    started = run(mesh, "abx", wait="none", hold="x")
    until_delivered(mesh, started, "j")
    held.release(started)
    mesh.read(started, wait="end")
    assert firings(mesh, started)[1]["by"] == "x"


@pytest.mark.parametrize(("values", "cause"), [({"take": "a"}, "d was skipped"), ({"take": "ab", "fail": "b"}, "b: ")])
def test_a_dead_required_term_fails_the_run_at_once(mesh, values, cause):
    gate(mesh, "a AND d")
    ended = run(mesh, **values)
    assert (ended["status"], firings(mesh, ended)) == ("failed", [])
    assert cause in ended["error"]


@pytest.mark.parametrize(("wait_for", "skipped"), [("a AND x? AND d?", ["d", "x"]), ("a OR x", ["x"])])
def test_a_term_that_was_skipped_however_far_upstream_is_not_waited_for(mesh, wait_for, skipped):
    gate(mesh, wait_for)
    (joined,) = firings(mesh, run(mesh, "a"))
    assert (list(joined["upstream_yields"]), sorted(joined["upstream_skipped"])) == (["a"], skipped)


def test_an_optional_term_is_waited_for_until_it_arrives_or_fails(mesh):
    gate(mesh, "a AND d?")
    started = run(mesh, "ab", wait="none", hold="c")
    until_delivered(mesh, started, "a")
    held.release(started)
    mesh.read(started, wait="end")
    assert [joined["upstream_yields"].keys() for joined in firings(mesh, started)] == [{"a", "d"}]
    ended = run(mesh, "ab", fail="c")
    assert (ended["status"], firings(mesh, ended)[0]["upstream_failed"]) == ("completed", ["d"])


@pytest.mark.parametrize("wait_for", ["a AND (d OR x)", "a AND d OR (x)"])
def test_an_alternative_fires_the_join_and_the_late_term_is_dropped(mesh, wait_for):
    gate(mesh, wait_for)
    started = run(mesh, "abx", wait="none", hold="d")
    until_delivered(mesh, started, "j")
    held.release(started)
    assert mesh.read(started, wait="end")["status"] == "completed"
    (joined,) = firings(mesh, started)
    assert "x" in joined["upstream_yields"]
    assert "d" in joined["upstream_pending"]


def test_a_join_in_a_loop_gets_each_rounds_own_inputs(mesh):
    gate(mesh, "a AND d")
    joined = firings(mesh, run(mesh, "ab", rounds=3))
    assert [{name: y["round"] for name, y in j["upstream_yields"].items()} for j in joined] == [
        {"a": n, "d": n} for n in (1, 2, 3)
    ]


def test_a_slow_term_of_an_old_round_opens_no_later_one(mesh):
    gate(mesh, "a OR x")
    started = run(mesh, "ax", wait="none", hold="x", rounds=3)
    eventually(lambda: len(firings(mesh, started)) == 3)
    held.release(started)
    assert mesh.read(started, wait="end")["status"] == "completed"
    assert [joined["upstream_yields"] for joined in firings(mesh, started)] == [{"a": {"round": n}} for n in (1, 2, 3)]


def test_a_term_behind_a_route_that_learning_skips_is_not_waited_for(mesh):
    quick_to_learn = {"mode": "learning", "min_samples": 1, "explore": 0, "decay": 0.01}
    make_live(mesh, spec("a AND d?") | {"manager": {"routing": quick_to_learn}}, probe="c")
    (joined,) = eventually(lambda: [j for j in firings(mesh, run(mesh, "ab", fail="b")) if j["upstream_skipped"]])
    assert (list(joined["upstream_yields"]), joined["upstream_skipped"]) == (["a"], ["d"])


def test_a_term_behind_an_agent_that_a_router_passes_over_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    routed = spec("a AND d?")
    agents = routed["agents"]
    agents["s"], agents["j"]["can_call"] = {"router": {"agents": ["a", "b"]}}, []
    agents["a"] |= {"description": "One way.", "yields": {}}
    agents["b"] |= {"description": "Another."}
    with ScriptedServer() as server:
        server.scripts["scripted"].says({"agentId": "a", "message": "yours"}, {"message": "done"})
        routed["models"] = {"default": {"base_url": server.url, "model": "scripted"}}
        with inline(routed, tmp_path, dict.fromkeys("abcdxj", echo)) as mesh:
            (joined,) = firings(mesh, mesh.run())
        server.shutdown()
    assert (list(joined["upstream_yields"]), joined["upstream_skipped"]) == (["a"], ["d"])
