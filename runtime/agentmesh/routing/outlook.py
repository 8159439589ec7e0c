"""What a gate's oldest round should do now, judged by what can still reach it. Nothing here changes the state."""

from collections.abc import Container, Iterator
from typing import Literal, NamedTuple

from agentmesh.routing.flow import Flow, GatePlan
from agentmesh.routing.state import Arrival, Gate, Laps, Round, State, Step
from agentmesh.routing.topology import reach

Move = Literal["fire", "time out", "wait", "give way", "stuck"]
_NONE: frozenset[str] = frozenset()


class Place(NamedTuple):
    """Somewhere that the run's work stands, and from where more may come."""

    agent: str
    laps: Laps
    is_round: bool = False


class Outlook(NamedTuple):
    move: Move
    coming: frozenset[str]
    """Missing terms that are on their way."""
    stand_ins: dict[str, Arrival]
    waits_on: list[Place]


class _Traffic(NamedTuple):
    coming: frozenset[str]
    this_lap: list[Place]
    earlier: list[Place]
    later: list[Place]


def next_move(flow: Flow, state: State) -> tuple[str, Round, Outlook] | None:
    """The first move that is due at any gate."""
    heads = {name: head for name in sorted(state.gates) if (head := _oldest(state.gates[name]))}
    waits: dict[str, list[Place]] = {}
    for name, round_ in heads.items():
        if round_.phase == "open":
            outlook = look(flow, state, name, round_)
            if outlook.move != "wait":
                return name, round_, outlook
            waits[name] = outlook.waits_on
    stalled, knot = _stalled(waits)
    moves = [(name, heads[name], look(flow, state, name, heads[name], ignoring=stalled)) for name in knot]
    due = [move for move in moves if move[2].move != "wait"]
    return min(due, key=lambda move: move[2].move not in ("fire", "time out"), default=None)


def look(flow: Flow, state: State, name: str, round_: Round, ignoring: Container[str] = ()) -> Outlook:
    plan, gate = flow.gates[name], state.gates[name]
    present = {*round_.arrivals, *round_.waived}
    missing = plan.terms - present
    traffic = _traffic(flow, state, plan, round_.lap, missing, ignoring)
    coming = traffic.coming
    spare = {
        term: arrival
        for term, arrival in gate.stand_ins.items()
        if arrival.lap < round_.lap and term in missing and gate.lost.get(term, 0) <= arrival.lap
    }
    stand_ins = {} if coming else spare
    # An arrival that is no term opens nothing while a term may still come.
    begun = bool(present) and not (coming and missing == plan.terms)
    if (
        begun
        and not traffic.earlier
        and not coming & plan.wait_for.optional
        and plan.wait_for.holds({*present, *stand_ins})
    ):
        return Outlook("fire", coming, stand_ins, [])
    if time_can_fire(plan, round_) and round_.timed_out:
        return Outlook("time out", coming, stand_ins, [])
    if traffic.earlier or (coming and plan.wait_for.holds({*present, *coming, *spare})):
        return Outlook("wait", coming, stand_ins, traffic.earlier + traffic.this_lap)
    # It cannot hold. What is still coming is waited for only if a later round could use it.
    if max(gate.rounds) > round_.lap:
        return Outlook("wait" if coming else "give way", coming, spare, traffic.this_lap)
    return Outlook("wait" if traffic.later else "stuck", coming, spare, traffic.later)


def time_can_fire(plan: GatePlan, round_: Round) -> bool:
    """A timeout never takes the place of a person."""
    return bool(round_.arrivals) and plan.wait_for.holds(
        {*round_.arrivals, *round_.waived, *plan.terms - plan.approvals}
    )


def _traffic(
    flow: Flow, state: State, plan: GatePlan, lap: int, missing: frozenset[str], ignoring: Container[str]
) -> _Traffic:
    name, settled = plan.name, state.gates[plan.name].settled
    others = [other for other, gate in state.gates.items() if other != name and _may_be_closed(gate)]
    coming: set[str] = set()
    this_lap, earlier, later = [], [], []
    for place in _places(state):
        if place.is_round and (place.agent == name or place.agent in ignoring):
            continue
        if place.is_round and place.agent == plan.fork:
            later.append(place)
            continue
        way = plan.way(place.agent, _closed(flow, state, others, place) if others else _NONE)
        theirs = place.laps.get(name, 0)
        if theirs == lap and not way.terms.isdisjoint(missing):
            coming |= way.terms
            this_lap.append(place)
        elif settled < theirs < lap and way.leads_in:
            earlier.append(place)
        if way.renews or (theirs > lap and way.leads_in):
            later.append(place)
    return _Traffic(missing & coming, this_lap, earlier, later)


def _places(state: State) -> Iterator[Place]:
    for step in state.active.values():
        for work in _work_behind(state, step) if step.escalation else (step,):
            yield Place(work.agent, work.laps)
            if work.turn:
                yield Place(work.turn.router, work.laps)
    for name, gate in state.gates.items():
        for round_ in gate.rounds.values():
            if round_.phase != "failed":
                yield Place(name, round_.laps, is_round=True)


def _work_behind(state: State, step: Step) -> list[Step]:
    """The failed steps that an escalation may yet revive."""
    assert step.escalation
    if step.escalation.failure:
        return [step.escalation.failure.step]
    assert step.escalation.gate
    return [failure.step for failure in state.gates[step.escalation.gate].rounds[step.escalation.lap].failures]


def _may_be_closed(gate: Gate) -> bool:
    return gate.settled > 0 or any(round_.phase == "failed" for round_ in gate.rounds.values())


def _closed(flow: Flow, state: State, gates: list[str], place: Place) -> frozenset[str]:
    """The gates that would drop what this work brings them."""

    def drops(name: str) -> bool:
        plan, gate, lap = flow.gates[name], state.gates[name], place.laps.get(name)
        if lap is None or (place.is_round and place.agent == plan.fork) or plan.way(place.agent).renews:
            return False
        return lap <= gate.settled or (lap in gate.rounds and gate.rounds[lap].phase == "failed")

    return frozenset(filter(drops, gates))


def _oldest(gate: Gate) -> Round | None:
    return min((r for r in gate.rounds.values() if r.phase != "failed"), key=lambda r: r.lap, default=None)


def _stalled(waits: dict[str, list[Place]]) -> tuple[set[str], list[str]]:
    """The gates that no step's end can move, and among them those that wait only on each other."""
    moving = {name for name, places in waits.items() if any(not p.is_round or p.agent not in waits for p in places)}
    if len(moving) == len(waits):
        return set(), []
    edges = {name: tuple(place.agent for place in places) for name, places in waits.items() if name not in moving}
    ahead = {name: reach(edges, [name]) for name in edges}
    stalled = {name for name in edges if moving.isdisjoint(ahead[name])}
    return stalled, [name for name in sorted(stalled) if all(name in ahead[other] for other in ahead[name])]
