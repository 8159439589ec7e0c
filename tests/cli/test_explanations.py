"""The explanation of a run, on the engine alone."""

from collections import Counter
from io import StringIO

from msgspec import json
from msgspec.structs import replace
from rich.console import Console

from agentmesh.cli.support.story import story
from agentmesh.routing.advance import advance
from agentmesh.routing.explain import Explanation, explain
from agentmesh.routing.state import State
from agentmesh.spec.mesh import Mesh
from agentmesh.testing import LATER, Sandbox
from tests.simulator.cases import world_of


def to(*agents, when=""):
    return {"can_call": [{"agent": agent, "condition": when} for agent in agents]}


def start(agents, fakes, manager=None, **sandbox):
    agents = {name: {"description": name, **agent} for name, agent in agents.items()}
    mesh = Mesh.model_validate({"name": "m", "entry": "a", "agents": agents, "manager": manager or {}})
    quiet = {name: {} for name, agent in agents.items() if "agent_type" not in agent}
    return Sandbox(mesh, quiet | fakes, **sandbox).run({})


def explained(run):
    return explain(run.journal.plan, run.log, run.journal.state)


def absent(run):
    return {absence.agent: absence for absence in explained(run).not_run}


def test_a_false_condition_is_the_root_cause_of_all_behind_it():
    why = absent(start({"a": to("b", when="n >= 7"), "b": to("c"), "c": to("d"), "d": {}}, {"a": {"n": 3}}))
    root = "`n >= 7` was false at a (n = 3)"
    assert (why["b"].cause, why["b"].summary, why["b"].reasons[0].seen) == ("condition_false", root, {"n": 3})
    assert why["c"].summary == f"it comes after b, which did not run: {root}"
    assert why["d"].summary == f"it comes after c, which did not run; as for b, {root}"
    assert (why["d"].upstream, why["d"].may_still_run) == (["c", "b"], False)


def test_a_missing_name_is_told_from_a_false_condition():
    why = absent(start({"a": to("b", when="n >= 7"), "b": {}}, {}))
    assert why["b"].summary == "`n >= 7` could not be evaluated at a: `n` is missing"


def test_a_skipped_route_has_its_rate():
    learning = {"routing": {"mode": "learning", "explore": 0}}
    why = absent(start({"a": to("b", "c"), "b": {}, "c": {}}, {}, learning, rates={("a", "b"): 0.25}))
    assert (why["b"].cause, why["b"].reasons[0].rate) == ("learning", 0.25)
    assert "0.25" in why["b"].summary


def test_a_gate_says_what_it_waits_for_and_then_what_fired_it():
    agents = {"a": to("b", "c"), "b": to("j"), "c": to("j"), "j": {"wait_for": "b AND c", **to("z")}, "z": {}}
    run = start(agents, {"c": LATER})
    assert absent(run)["j"].summary == "the gate `b AND c` still waits for c; it has b"
    assert (absent(run)["z"].upstream, absent(run)["z"].may_still_run) == (["j"], True)
    run.answer("c", {})
    (round_,) = explained(run).rounds
    assert round_.summary == "the gate `b AND c` fired with b and c"
    assert [(step.agent, step.parent) for step in explained(run).steps][3:] == [("j", 3), ("z", 4)]


def test_a_gate_that_cannot_hold_leads_to_the_condition_that_skipped_its_term():
    first = {"can_call": [{"agent": "b"}, {"agent": "c", "condition": "go"}]}
    agents = {"a": first, "b": to("j"), "c": to("j"), "j": {"wait_for": "b AND c"}}
    assert absent(start(agents, {"a": {"go": False}}))["j"].summary == (
        "the gate `b AND c` cannot hold; c did not come; as for c, `go` was false at a (go = false)"
    )


def test_a_late_arrival_is_shown_as_dropped():
    run = start({"a": to("b", "c"), "b": to("j"), "c": to("j"), "j": {"wait_for": "b OR c"}}, {"c": LATER})
    run.answer("c", {})
    assert [(a.agent, a.fate) for a in explained(run).rounds[0].arrivals] == [("b", "consumed"), ("c", "dropped")]


def test_a_loop_shows_what_stood_in():
    agents = {"a": to("b", "c"), "b": to("j"), "c": to("j"), "j": {"wait_for": "b AND c", **to("b", when="again")}}
    second = explained(start(agents, {"j": [{"again": True}, {"again": False}]})).rounds[1]
    assert second.summary == "the gate `b AND c` fired with b; the earlier answer of c stood in"


def test_a_failure_and_its_escalation():
    agents = {"a": to("b"), "b": {}, "boss": {"agent_type": "human", "yields": {"action": "string"}}}
    run = start(agents, {"a": [ValueError("no")] * 6 + [{}]}, {"escalate_to": "boss"})
    assert absent(run)["b"].summary == "boss is deciding what to do about a"
    run.answer("boss", {"action": "retry"})
    run.answer("boss", {"action": "fail"})
    assert absent(run)["b"].summary == "a failed and handed nothing on (ValueError: no)"
    assert [escalation.action for escalation in explained(run).escalations] == ["retry", "fail"]
    assert [(step.parent, step.retry_of) for step in explained(run).steps] == [
        (None, None),
        (1, None),
        (2, 1),
        (3, None),
    ]


def test_agents_that_nothing_leads_to():
    agents = {"a": {}, "boss": {"yields": {"action": "string"}}, "audit": {"subscriptions": [{"topic": "t"}]}}
    why = absent(start(agents, {}, {"escalate_to": "boss"}))
    assert (why["boss"].cause, why["audit"].cause) == ("no_escalation", "unreachable")


def test_a_router_that_chose_another_gives_its_reason():
    turns = [{"agent_id": "b", "message": "yours"}, {"agent_id": None, "message": "done"}]
    run = start({"a": {"router": {"agents": ["b", "c"]}}, "b": {}, "c": {}}, {"a": turns})
    run.log[1].event = replace(run.log[1].event, reason="it is about b")
    assert absent(run)["c"].summary == "the router a chose b (it is about b)"
    assert [(edge.source, edge.target, edge.by) for edge in explained(run).edges] == [("a", "b", "router")]


def test_narration_that_chose_another():
    why = absent(start({"a": {"narration": "Pick."}, "b": {}, "c": to("d"), "d": {}}, {}, narration={"a": ["b"]}))
    assert why["c"].summary.startswith("the narration of a chose b")
    assert why["d"].upstream == ["c"]


def test_every_moment_of_random_runs_is_explained_truly():
    causes = Counter()
    for seed in range(0, 4000, 20):
        world = world_of(seed)
        world.play()
        state, moments = State(world.state.origin), []
        for number, entry in enumerate(world.log):
            state = advance(world.plan, state, entry.event, number)[0]
            moments.append(explain(world.plan, world.log[: number + 1], state))
        was_retried = sum(moment.status == "failed" for moment in moments[:-1]) > 0
        ran_in_the_end = {step.agent for step in moments[-1].steps}
        assert json.decode(json.encode(moments[-1]), type=Explanation) == moments[-1]
        for moment in moments:
            ran, why = {step.agent for step in moment.steps}, {absence.agent: absence for absence in moment.not_run}
            assert why.keys() == world.plan.mesh.agents.keys() - ran, seed
            assert all(step.parent < step.id for step in moment.steps[1:]), seed
            newest = {round_.gate: round_ for round_ in sorted(moment.rounds, key=lambda round_: round_.lap)}
            assert all(round_.status != "gave_way" for round_ in newest.values()), (seed, newest)
            for absence in why.values():
                causes[absence.cause] += 1
                assert absence.may_still_run or was_retried or absence.agent not in ran_in_the_end, (seed, absence)
                assert absence.cause != "pending" or moment.ended_at is None, (seed, absence)
                assert absence.cause != "limit" or world.state.halted, (seed, absence)
                assert not absence.upstream or why[absence.upstream[-1]].cause != "upstream", (seed, absence)
    assert {"condition_false", "gate", "pending", "failed", "upstream", "router", "canceled"} <= causes.keys()


def test_a_long_loop_stays_on_a_narrow_screen_and_keeps_its_notes():
    agents = {"a": to("b", "c"), "b": to("b", when="again"), "c": {}}
    run = start(agents, {"b": [{"again": True}] * 900 + [{"again": False}]})
    screen = Console(width=50, file=StringIO())
    screen.print(story(explained(run)))
    lines = screen.file.getvalue().splitlines()
    assert sum("✓ b" in line for line in lines) == 901
    assert sum("`again` (again = true)" in line for line in lines) == 900
    assert all(line.startswith("  │") for line in lines[3:-1])
