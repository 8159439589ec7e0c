"""What the transcripts do not show: limits, the state's size, sends, and what an agent is given."""

import pytest
from msgspec import json

from agentmesh.calls import CallFailed, Outcome
from agentmesh.routing.advance import advance
from agentmesh.routing.draft import MAX_UNFINISHED
from agentmesh.routing.entries import Dispatch, Remember
from agentmesh.routing.events import Failed, Finished, Resumed, Retried, Saved, Started
from agentmesh.routing.judge import Circumstances, judge, judge_narration, result_of
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin, State
from agentmesh.routing.topology import Topology
from agentmesh.spec.mesh import Mesh
from agentmesh.testing import LATER, Sandbox

GIVEN = Circumstances(0, {}, {}, lambda: 1)


def to(*targets, **settings):
    return {"can_call": [{"agent": target} for target in targets], **settings}


def mesh(agents, **settings):
    return Mesh.model_validate({"name": "test", "agents": agents, **settings})


def start(of, fakes=None, **options):
    return Sandbox(of, dict.fromkeys(of.agents, LATER) | (fakes or {}), **options).run()


def size(run):
    return len(json.encode(run.journal.state))


def test_the_state_does_not_grow_in_a_loop():
    agents = {"s": to("a", "b"), "a": to("j"), "b": to("j"), "j": to("s", wait_for="a AND b?")}
    run = start(mesh(agents, entry="s"), {"s": {}, "a": {}, "b": CallFailed("it broke")})
    sizes = []
    for _ in range(240):
        run.answer("j", {})
        sizes.append(size(run))
    assert sizes[-1] == sizes[40]


def test_nor_while_each_lap_gives_way_to_the_next():
    agents = {"s": to("a", "j", "again"), "a": to("j"), "again": to("s"), "j": {"wait_for": "s AND a"}}
    run = start(mesh(agents, entry="s"), {"s": {}, "a": CallFailed("it broke")})
    sizes = []
    for _ in range(240):
        run.answer("again", {})
        sizes.append(size(run))
    assert sizes[-1] == sizes[50]


def test_a_gate_outside_any_loop_keeps_nothing_once_it_has_fired():
    def after_join(width):
        branches = {f"a{i}": to("j") for i in range(width)}
        agents = {"s": to(*branches), **branches, "j": to("last", wait_for=list(branches)), "last": {}}
        return size(start(mesh(agents), {name: {} for name in agents if name != "last"}))

    assert after_join(64) == after_join(16)


def test_a_run_that_multiplies_its_work_is_halted():
    agents = {"a": to("a", "b"), "b": to("a", "b")}
    run = start(mesh(agents, entry="a", max_steps=1_000_000), {"a": {}, "b": {}})
    assert run.status == "failed"
    assert f"{MAX_UNFINISHED} steps" in run.error


def test_a_failure_of_a_lap_that_gave_way_can_still_be_retried():
    agents = {
        "s": {"can_call": [{"agent": "a"}, {"agent": "b", "condition": "first"}, {"agent": "s", "condition": "first"}]},
        "a": to("j"),
        "b": to("j"),
        "j": {"wait_for": "a AND b"},
        "boss": {},
    }
    fakes = {"s": [{"first": True}, {"first": False}], "a": {}, "b": [CallFailed("it broke"), {"b": 1}], "j": {}}
    run = start(mesh(agents, entry="s", manager={"escalate_to": "boss"}), fakes)
    run.answer("boss", {"action": "retry"})
    assert run.status == "completed"
    assert [given["upstream_yields"] for given in run.inputs("j")] == [{"a": {}, "b": {"b": 1}}]


def test_a_gate_does_not_wait_for_work_that_another_gate_will_drop():
    agents = {
        "s": to("a", "slow", "c"),
        "a": to("first"),
        "slow": to("first"),
        "first": {"wait_for": "a OR slow", "can_call": [{"agent": "second", "condition": "false"}]},
        "c": to("second"),
        "second": {"wait_for": "c AND first?", "can_call": [{"agent": "s", "condition": "false"}]},
    }
    run = start(mesh(agents, entry="s"), {"s": {}, "a": {}, "first": {}, "c": {}})
    assert run.pending == ["slow", "second"]


def test_a_gates_target_is_given_yields_results_and_handoffs():
    agents = {"s": to("a", "b"), "a": to("j", yields={"x": "number"}), "b": to("j"), "j": {"wait_for": "a AND b"}}
    run = start(mesh(agents), {"s": {}, "a": {"x": 1, "extra": 2}, "b": {"y": 1, "$handoff": {"j": {"shaped": 1}}}})
    assert run.inputs("j") == [
        {
            "upstream_yields": {"a": {"x": 1}, "b": {"shaped": 1}},
            "upstream_results": {"a": {"x": 1, "extra": 2}, "b": {"shaped": 1}},
            "upstream_skipped": [],
            "upstream_failed": [],
            "upstream_pending": [],
        }
    ]


def test_the_manager_is_given_the_failure_and_the_steps_input():
    run = start(mesh({"s": to("a"), "a": {}, "boss": {}}, manager={"escalate_to": "boss"}), {"s": {"x": 1}})
    run.fail("a", "too slow", outcome=Outcome.TIMEOUT)
    assert run.inputs("boss") == [{"agent": "a", "cause": "timeout", "error": "a: too slow", "input": {"x": 1}}]


def test_a_stateful_agent_is_keyed_by_the_session():
    sandbox = Sandbox(mesh({"s": to("a"), "a": {"stateful": True}}), {"s": {}, "a": {}})
    run = sandbox.run(session_id="cart-7")
    assert [call.context["key"] for call in run.calls] == [None, "cart-7"]
    assert [e.result.agent for entry in run.log for e in entry.effects if isinstance(e, Remember)] == ["s", "a"]


def test_narration_cannot_start_a_guarded_agent_whatever_its_model_says():
    agents = {"s": to("clerk", narration="Pay."), "clerk": to("pay", agent_type="human"), "pay": {}}
    run = start(mesh(agents), {"s": {}}, narration={"s": LATER})
    narration = next(step for step in run.journal.state.active.values() if step.narration)
    assert run.journal.append(judge_narration(narration, ["pay", "clerk"], "", 0))
    assert run.pending == ["clerk"]


def test_a_persons_late_answer_is_refused_before_the_timer_is_seen_to():
    run = start(mesh({"clerk": {"agent_type": "human", "timeout": 60}}))
    assert run.journal.append(Finished(1, result_of({}), at=61)) is None
    assert run.journal.append(Finished(1, result_of({}), at=60))


def test_a_step_remembers_who_resumed_it_and_a_retry_starts_afresh():
    run = start(mesh({"a": {}}))
    for event in (Resumed(1, at=0), Resumed(1, alone=True, at=0), Saved(1, "task-9", at=0)):
        run.journal.append(event)
    assert [(s.resumed, s.resumed_alone, s.memo) for s in run.journal.state.active.values()] == [(2, 1, "task-9")]
    run.fail("a", "it broke")
    run.retry()
    assert [(s.resumed, s.resumed_alone, s.memo) for s in run.journal.state.active.values()] == [(0, 0, "")]


@pytest.mark.parametrize("fails", [False, True])
def test_a_send_is_one_step_without_routes_narration_or_manager(fails):
    plan = Plan(mesh({"a": to("b", narration="Go on."), "b": {}}, manager={"escalate_to": "b"}))
    origin = Origin("run", "", "a", 0, kind="send", key="k")
    state, _ = advance(plan, State(origin), Started(result_of({}), at=0))
    assert state.active[1].key == "k"
    failure = Failed(1, Outcome.HANDLER_ERROR, "it broke", at=0)
    state, entry = advance(plan, state, failure if fails else judge(plan, origin, state.active[1], {}, GIVEN))
    assert (state.status, state.error) == (("failed", "it broke") if fails else ("completed", None))
    assert not any(isinstance(effect, Dispatch) for effect in entry.effects)


@pytest.mark.parametrize(("timeout", "deadline"), [(5, 105), (None, None)])
def test_a_retried_send_gets_its_own_time_anew(timeout, deadline):
    plan, state = Plan(mesh({"a": {}})), State(Origin("run", "", "a", 0, kind="send", timeout=timeout, deadline=3))
    for event in (Started(result_of({}), at=0), Failed(1, Outcome.TIMEOUT, "too slow", at=3), Retried(at=100)):
        state, _ = advance(plan, state, event)
    assert (state.status, state.origin.deadline) == ("running", deadline)


@pytest.mark.parametrize(
    ("wait_for", "guarded"), [("a AND clerk", {"pay", "receipt"}), ("a OR clerk", set()), ("a AND clerk?", set())]
)
def test_guards_count_gate_expressions(wait_for, guarded):
    agents = {
        "s": to("a", "clerk"),
        "a": to("pay"),
        "clerk": to("pay", agent_type="human"),
        "pay": to("receipt", wait_for=wait_for),
        "receipt": {},
    }
    assert Topology(mesh(agents)).guarded == guarded


@pytest.mark.parametrize(
    ("agents", "entry"),
    [
        ({"a": {}}, "a"),
        ({"b": {}, "a": to("b"), "boss": {}}, "a"),
        ({"a": to("c"), "b": to("c"), "c": {}}, None),
        ({"a": to("b"), "b": to("a")}, None),
    ],
)
def test_the_default_entry(agents, entry):
    assert Topology(mesh(agents)).entry == entry
