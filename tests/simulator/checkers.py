"""What must hold under every schedule. `check_entry` runs after each entry of the log, and `check_end` at each end."""

from agentmesh.routing.entries import Arrived, Fired, Resolved
from agentmesh.routing.state import Status
from tests.simulator.atlas import holds


def check_entry(ledger, entry, state):
    last = ledger.before
    for note in entry.notes:
        if isinstance(note, Fired):
            fires_once_a_lap_in_order(note, last[note.gate])
            fires_with_its_laps_work(ledger, note)
            fires_for_a_cause(ledger, note)
            fires_with_its_own_laps_approval(ledger, note)
            last[note.gate] = note.lap
        elif isinstance(note, Arrived):
            arrives_in_its_lap(ledger, note, last[note.gate])
        elif isinstance(note, Resolved):
            only_a_person_answers_for_a_person(ledger, note)
    for step in ledger.made:
        laps_are_carried(ledger, step)
        nothing_goes_round_a_gate(ledger, entry, step)
        assert ledger.a_person_answered or step.agent not in ledger.atlas.guarded, f"{step.agent} ran unapproved"
    assert bool(ledger.active) == (state.status in (Status.RUNNING, Status.WAITING)), "the run hangs, or ended early"
    if state.status == Status.WAITING:
        assert all(step.agent in ledger.atlas.humans for step in ledger.active.values()), "waiting, but not on people"
    for gate, rounds in ledger.rounds.items():
        if rounds:
            waits_only_for_what_can_come(ledger, gate, min(rounds))


def check_end(ledger, state, calm):
    for (gate, step), fate in ledger.fates.items():
        assert fate not in (None, "banked"), f"the arrival of step {step} at {gate} is not accounted for"
    if state.status == Status.COMPLETED:
        assert not ledger.failures, f"completed, though nothing absorbed the failure of steps {list(ledger.failures)}"
    if state.status == Status.FAILED:
        assert state.error, "failed without a cause"
    if calm and not state.halted:
        assert not ledger.stuck, f"{ledger.stuck[0].gate} escalated without skips, failures or people"
        assert state.status == Status.COMPLETED, "failed without skips, failures or people"
        no_loop_loses_its_newest_pass(ledger)


def fires_once_a_lap_in_order(fired, last_lap):
    assert fired.lap > last_lap, f"{fired.gate} fired for lap {fired.lap} after lap {last_lap}"


def fires_with_its_laps_work(ledger, fired):
    atlas, gate, source = ledger.atlas, fired.gate, ledger.steps[fired.step].input
    given = {ref.agent for ref in source.refs}
    assert sorted(ref.step for ref in source.refs) == sorted(fired.consumed + fired.stood_in), "input differs from log"
    missing = atlas.terms[gate] - given
    assert sorted(source.join.skipped + source.join.failed + source.join.pending) == sorted(missing), "terms unlisted"
    for result in fired.consumed:
        assert _lap(ledger, gate, result) == fired.lap, f"{gate} consumed step {result} of another lap"
        theirs, joined = ledger.laps[ledger.sender[result].id], ledger.laps[fired.step]
        assert all(joined[name] >= lap for name, lap in theirs.items()), f"{gate} did not carry on the greatest laps"
    for result in fired.stood_in:
        assert _lap(ledger, gate, result) < fired.lap, f"step {result} stood in at {gate}, but is of no earlier lap"


def fires_for_a_cause(ledger, fired):
    atlas, gate = ledger.atlas, fired.gate
    given = {ref.agent for ref in ledger.steps[fired.step].input.refs}
    missing = atlas.terms[gate] - given
    if fired.cause == "timeout":
        assert (gate, fired.lap) in ledger.timed_out, f"{gate} timed out before its time"
    elif fired.cause == "proceed":
        assert (gate, fired.lap) in ledger.waived, f"{gate} proceeded unasked"
    else:
        assert fired.consumed, f"{gate} fired with no arrival"
        assert holds(atlas.gates[gate], given), f"{gate} fired, though its expression does not hold"
        awaited = missing if fired.stood_in else missing & atlas.optional[gate]
        for step in ledger.active.values():
            if step.id < fired.step and not step.narration and ledger.laps[step.id].get(gate) == fired.lap:
                assert not awaited & atlas.surely_ahead(gate, step.agent), f"{gate} did not wait for step {step.id}"


def fires_with_its_own_laps_approval(ledger, fired):
    atlas, gate = ledger.atlas, fired.gate
    approvals = atlas.terms[gate] & (atlas.humans | atlas.guarded)
    assert not any(ledger.sender[result].agent in approvals for result in fired.stood_in), f"old approval at {gate}"
    arrived = {ledger.sender[result].agent for result in fired.consumed}
    if not ledger.waived.get((gate, fired.lap)):
        assert holds(atlas.gates[gate], arrived | atlas.terms[gate] - approvals), f"{gate} fired without approval"


def only_a_person_answers_for_a_person(ledger, resolved):
    if resolved.action == "proceed" and resolved.step and ledger.steps[resolved.step].agent in ledger.atlas.humans:
        assert ledger.acting.agent in ledger.atlas.humans, "a program proceeded without a person's approval"


def arrives_in_its_lap(ledger, arrived, last_lap):
    assert arrived.lap == _lap(ledger, arrived.gate, arrived.step), f"step {arrived.step} arrived in another's lap"
    if arrived.fate == "banked":
        assert arrived.lap > last_lap, f"{arrived.gate} banked step {arrived.step} for a lap that has fired"
    if arrived.fate == "dispatched":
        assert arrived.agent not in ledger.atlas.terms[arrived.gate], f"a term went round the gate {arrived.gate}"


def laps_are_carried(ledger, step):
    assert step.laps == ledger.laps[step.id], f"step {step.id} carries {step.laps}, not {ledger.laps[step.id]}"


def nothing_goes_round_a_gate(ledger, entry, step):
    if step.agent in ledger.atlas.gates and not (step.narration or step.retry_of or step.turn):
        assert any(
            note.step == step.id if isinstance(note, Fired) else (note.gate, note.fate) == (step.agent, "dispatched")
            for note in entry.notes
            if isinstance(note, Fired | Arrived)
        ), f"step {step.id} started {step.agent} without its gate"


def waits_only_for_what_can_come(ledger, gate, lap):
    """Something at work still leads here, and the round waits for an earlier lap, a term, or a later lap."""
    if any(step.escalation for step in ledger.active.values()):
        return  # The manager's answer may bring anything.
    atlas, arrived, places = ledger.atlas, ledger.rounds[gate][lap], ledger.places_leading_to(gate)
    assert places, f"{gate} waits, though nothing at work leads to it"
    behind_a_gate = any(gate in atlas.ahead[other] for other in ledger.open_gates() if other != gate)
    if behind_a_gate or any(ledger.fired[gate] < theirs < lap for _, theirs in places):
        return
    missing = atlas.terms[gate] - arrived
    reachable = [(term, theirs) for agent, theirs in places for term in missing & atlas.within_lap(gate, agent)]
    if holds(atlas.gates[gate], arrived):
        awaited = atlas.terms[gate] if missing == atlas.terms[gate] else atlas.optional[gate]
        assert any(term in awaited and theirs == lap for term, theirs in reachable), f"{gate} waits, though it holds"
    elif not any(theirs > lap or atlas.fork[gate] in atlas.ahead[agent] for agent, theirs in places):
        assert reachable, f"{gate} waits, though no term and no later lap can come"
        if len(ledger.rounds[gate]) == 1 and (gate, lap) not in ledger.waived:
            ever_arrived = {ledger.sender[result].agent for name, result in ledger.fates if name == gate}
            at_best = ever_arrived.union(term for term, _ in reachable)
            assert holds(atlas.gates[gate], at_best), f"{gate} waits, though it cannot hold"


def no_loop_loses_its_newest_pass(ledger):
    """Work may be late for a lap that has fired. But no lap is passed over, and the newest one fires."""
    for (gate, result), fate in ledger.fates.items():
        lap = _lap(ledger, gate, result)
        if ledger.sender[result].agent in ledger.atlas.terms[gate]:
            assert lap <= ledger.fired[gate], f"{gate} never fired for its newest lap, {lap}"
            assert fate != "dropped" or (gate, lap) in ledger.opened, f"{gate} passed over lap {lap}"


def _lap(ledger, gate, result):
    return ledger.laps[ledger.sender[result].id][gate]
