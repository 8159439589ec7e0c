from collections import Counter

import pytest

from agentmesh.routing import flow, outlook, rounds
from agentmesh.routing.entries import LeftToGate
from tests.simulator import cases
from tests.simulator.cases import Violation, simulate

CASES = 5000


@pytest.fixture(autouse=True)
def fresh_meshes():
    """A mesh that was compiled with a fault in must not outlive its test."""
    cases.stage.cache_clear()


def test_what_must_hold_holds():
    tally = Counter()
    for seed in range(CASES):
        tally.update(simulate(seed))
    # The checkers prove nothing about what never happens.
    expected = [
        *(f"run {status}" for status in ("completed", "failed", "canceled", "halted")),
        *(f"arrival {fate}" for fate in ("banked", "superseded", "dropped", "dispatched")),
        *(f"gate {cause}" for cause in ("held", "stand-in", "timeout", "proceed")),
        *(f"{action} at {place}" for action in ("retry", "proceed", "fail") for place in ("step", "gate")),
        "event Retried",
    ]
    assert [name for name in expected if tally[name] < 5] == []


def a_lap_is_never_settled(monkeypatch):
    monkeypatch.setattr(rounds, "_settle", lambda draft, name, round_: draft.gate(name).rounds.pop(round_.lap))


def a_person_is_a_term_like_any_other(monkeypatch):
    make = flow.GatePlan.__init__

    def make_without_approvals(plan, *arguments):
        make(plan, *arguments)
        plan.approvals = frozenset()

    monkeypatch.setattr(flow.GatePlan, "__init__", make_without_approvals)


def gates_wait_on_each_other_for_ever(monkeypatch):
    monkeypatch.setattr(outlook, "_untie", lambda flow, state, waiting: None)


def a_gate_forgets_a_failure(monkeypatch):
    def note_only(draft, name, failure):
        draft.notes.append(LeftToGate(name, failure.step.laps[name], failure.step.id))

    monkeypatch.setattr(rounds, "take_failure", note_only)


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        (a_lap_is_never_settled, "for a lap that has fired"),
        (a_person_is_a_term_like_any_other, "approv"),
        (gates_wait_on_each_other_for_ever, "waits, though nothing at work leads to it"),
        (a_gate_forgets_a_failure, "nothing absorbed the failure"),
    ],
)
def test_a_fault_put_in_on_purpose_is_caught(monkeypatch, fault, symptom):
    fault(monkeypatch)
    with pytest.raises(Violation, match=rf"seed \d+: .*{symptom}"):
        for seed in range(CASES):
            simulate(seed)
