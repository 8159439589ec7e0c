"""The life of a gate's round: it opens, banks arrivals, and then fires, gives way or fails.

What holds under every schedule:
- A gate fires at most once a lap, in lap order: firing settles that lap and all before it.
- Every arrival is consumed, superseded, dispatched or dropped, and a note says which.
- A failure left to a round is absorbed when it fires, or else passed on, to a later round or to the run.

`outlook` says which of these moves is due.
"""

from agentmesh.routing.draft import Draft
from agentmesh.routing.entries import Arrived, Fate, Fired, LeftToGate, Timer
from agentmesh.routing.events import GateTimedOut
from agentmesh.routing.outlook import Outlook
from agentmesh.routing.state import Arrival, Failure, Join, Laps, Ref, Review, Round, Source


def arrive(draft: Draft, name: str, result: Ref, laps: Laps, holds_reply: bool, reviewed: Review | None) -> None:
    plan, gate, sender = draft.flow.gates[name], draft.gate(name), result.agent
    arrival = Arrival(result, laps[name], reviewed)
    if sender not in plan.terms and (arrival.lap == gate.fired or plan.is_only_behind(sender)):
        _note(draft, name, "dispatched", arrival)
        draft.start_work(name, Source((result,)), laps, holds_reply=holds_reply, reviewed=reviewed)
        return
    # Even if it is late for its own lap, a later one may need it.
    if name in draft.flow.may_stand_in_at.get(sender, ()) and arrival.lap >= gate.ran[sender]:
        gate.stand_ins[sender] = arrival
    if arrival.lap <= gate.settled:
        _note(draft, name, "dropped", arrival)
        return
    round_ = _enter(draft, name, arrival.lap, laps, holds_reply)
    if sender in round_.arrivals and round_.phase != "failed":
        _note(draft, name, "superseded", round_.arrivals[sender])
    round_.arrivals[sender] = arrival
    # A failed round keeps what arrives, for the day that the run is retried.
    _note(draft, name, "dropped" if round_.phase == "failed" else "banked", arrival)


def take_failure(draft: Draft, name: str, failure: Failure) -> None:
    gate, step = draft.gate(name), failure.step
    lap = step.laps[name]
    if lap <= gate.fired:
        draft.notes.append(LeftToGate(name, lap, step.id, settled=True))
        return
    if lap <= gate.settled:  # Its lap gave way, and the next round took over.
        lap = min(gate.rounds)
    _enter(draft, name, lap, step.laps, step.holds_reply).failures += (failure,)
    draft.notes.append(LeftToGate(name, lap, step.id))


def fire(draft: Draft, name: str, round_: Round, outlook: Outlook) -> None:
    source, step = joined(draft, name, round_, outlook), draft.next_id
    reviewed = next((arrival.reviewed for arrival in round_.arrivals.values() if arrival.reviewed), None)
    if not draft.start_work(name, source, round_.laps, holds_reply=round_.holds_reply, reviewed=reviewed):
        fail(draft, name, round_, "")
        return
    _settle(draft, name, round_)
    draft.gate(name).fired = round_.lap
    draft.notes.append(
        Fired(
            name,
            round_.lap,
            step,
            "timeout" if outlook.move == "time out" else "proceed" if round_.waived else "held",
            consumed=tuple(arrival.result.step for arrival in round_.arrivals.values()),
            stood_in=tuple(arrival.result.step for arrival in outlook.stand_ins.values()),
            absorbed=tuple(failure.step.id for failure in round_.failures),
        )
    )


def give_way(draft: Draft, name: str, round_: Round) -> None:
    """The next round takes over this one's failures; its arrivals may stand in there."""
    _settle(draft, name, round_)
    _note(draft, name, "superseded", *round_.arrivals.values())
    later = draft.gate(name).rounds[min(draft.gate(name).rounds)]
    # Only each agent's newest, or a loop in which one branch keeps failing would pile them up.
    later.failures = tuple({failure.step.agent: failure for failure in round_.failures + later.failures}.values())
    later.holds_reply |= round_.holds_reply


def drop(draft: Draft, name: str, round_: Round) -> None:
    _note(draft, name, "dropped", *round_.arrivals.values())


def fail(draft: Draft, name: str, round_: Round, error: str) -> None:
    round_.phase = "failed"
    drop(draft, name, round_)
    draft.lose(name, {other: lap for other, lap in round_.laps.items() if other != name})
    draft.fail(error)


def reopen(draft: Draft, name: str, round_: Round) -> None:
    round_.phase, round_.retries = "open", 0
    _note(draft, name, "banked", *round_.arrivals.values())
    start_timer(draft, name, round_)


def start_timer(draft: Draft, name: str, round_: Round) -> None:
    if seconds := draft.plan.agent(name).spec.wait_for_timeout:
        round_.due, round_.timed_out = draft.now + seconds, False
        draft.effects.append(Timer(seconds, GateTimedOut(name, round_.lap, at=round_.due)))


def joined(draft: Draft, name: str, round_: Round, outlook: Outlook) -> Source:
    """What the round holds, and why each of the other terms is not there."""
    arrivals = outlook.stand_ins | round_.arrivals
    lost = draft.gate(name).lost
    missing = [term for term in draft.flow.gates[name].wait_for.terms if term not in arrivals]
    dead = [term for term in missing if term not in outlook.coming]
    failed = [term for term in dead if lost.get(term, 0) > draft.gate(name).fired]
    join = Join(
        skipped=tuple(term for term in dead if term not in failed),
        failed=tuple(failed),
        pending=tuple(term for term in missing if term in outlook.coming),
    )
    return Source(tuple(arrivals[agent].result for agent in sorted(arrivals)), join)


def _enter(draft: Draft, name: str, lap: int, laps: Laps, holds_reply: bool) -> Round:
    rounds = draft.gate(name).rounds
    if lap not in rounds:
        rounds[lap] = Round(lap, laps)
        start_timer(draft, name, rounds[lap])
    round_ = rounds[lap]
    if laps != round_.laps:
        round_.laps = round_.laps | {g: max(theirs, round_.laps.get(g, 0)) for g, theirs in laps.items()}
    round_.holds_reply |= holds_reply
    return round_


def _settle(draft: Draft, name: str, round_: Round) -> None:
    gate = draft.gate(name)
    gate.settled = round_.lap
    del gate.rounds[round_.lap]
    # Only failed rounds can be left before it, and their failures stay the run's.
    for lap in [lap for lap in gate.rounds if lap < round_.lap]:
        draft.state.failures += gate.rounds.pop(lap).failures


def _note(draft: Draft, name: str, fate: Fate, *arrivals: Arrival) -> None:
    draft.notes += [Arrived(name, a.lap, a.result.agent, a.result.step, fate) for a in arrivals]
