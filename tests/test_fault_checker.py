"""The fault test's checker finds each kind of fault that it is there for."""

from types import SimpleNamespace

import pytest

from benchmarks.faults.checker import Logged, violations


def history():
    flow = {"lap": 1}
    calls = [[agent, "flow", f"flow-{agent}", None, flow] for agent in ("intake", "left", "right", "join")]
    calls += [
        ["pay", "flow", "flow-pay", None, {}],
        *(["ledger", f"s{n}", f"s{n}-1", "k", {"number": n}] for n in (1, 2)),
    ]
    runs = {f"s{n}": Logged("completed", first_input={}) for n in (1, 2)}
    runs["flow"] = Logged("completed", fired_laps=[1], answered_by=["yes-1"], first_input={"laps": 1, "reviewed": True})
    callers = SimpleNamespace(
        accepted=set(runs), sent={"k": [1, 2]}, offered={("flow", "yes-1")}, confirmed={"flow": "yes-1"}
    )
    return SimpleNamespace(callers=callers, calls=calls, runs=runs)


def test_a_sound_history_passes_even_with_a_repeated_call():
    seen = history()
    assert not list(violations(seen.callers, [*seen.calls, seen.calls[0]], seen.runs))


@pytest.mark.parametrize(
    ("said", "spoil"),
    [
        ("is lost", lambda seen: seen.callers.accepted.add("other")),
        ("it is running", lambda seen: setattr(seen.runs["s1"], "status", "running")),
        ("gate fired", lambda seen: seen.runs["flow"].fired_laps.append(1)),
        ("recorded twice", lambda seen: seen.runs["flow"].ended_steps.extend([2, 2])),
        ("more than one idempotency key", lambda seen: seen.calls.append(["left", "flow", "new", None, {"lap": 1}])),
        ("in the order accepted", lambda seen: seen.calls.reverse()),
        ("invented", lambda seen: seen.callers.offered.clear()),
        ("confirmed answer was lost", lambda seen: seen.callers.confirmed.update(flow="no-2")),
        ("whether it paid", lambda seen: seen.calls.pop(4)),
    ],
)
def test_a_planted_fault_is_found(said, spoil):
    seen = history()
    spoil(seen)
    assert any(said in violation for violation in violations(seen.callers, seen.calls, seen.runs))
