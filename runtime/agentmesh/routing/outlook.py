"""What a gate's oldest round should do now, given its `Traffic`. Nothing here changes the state: `rounds` does."""

from collections.abc import Container, Set
from typing import Literal, NamedTuple

from agentmesh.routing.flow import Flow, GatePlan
from agentmesh.routing.state import Arrival, Gate, Round, State
from agentmesh.routing.topology import reach
from agentmesh.routing.traffic import Traffic

Move = Literal["fire", "time out", "wait", "give way", "stuck"]
_FIRINGS = ("fire", "time out")


class Outlook(NamedTuple):
    move: Move
    coming: Set[str]
    """Missing terms that are on their way."""
    stand_ins: dict[str, Arrival]
    waits_on: Set[str] = frozenset()
    """Other gates, and STEP for any active step."""


Due = tuple[str, Round, Outlook]


def next_move(flow: Flow, state: State) -> Due | None:
    """The first move that is due at any gate."""
    waiting: dict[str, Due] = {}
    for name in sorted(state.gates):
        round_ = _oldest(state.gates[name])
        if round_ and round_.phase == "open":
            outlook = look(flow, state, name, round_)
            if outlook.move != "wait":
                return name, round_, outlook
            waiting[name] = name, round_, outlook
    return _untie(flow, state, waiting) if len(waiting) > 1 else None


def look(flow: Flow, state: State, name: str, round_: Round, ignoring: Container[str] = ()) -> Outlook:
    plan, gate = flow.gates[name], state.gates[name]
    traffic = Traffic(flow, state, name, round_, ignoring)
    coming, present = traffic.coming, {*round_.arrivals, *round_.waived}
    spare = _spare(gate, round_, traffic.missing)
    stand_ins = {} if coming else spare
    # An arrival that is no term fires nothing while a term may still come.
    has_begun = bool(present) and not (coming and traffic.missing == plan.terms)
    is_complete = has_begun and coming.isdisjoint(plan.wait_for.optional) and not traffic.earlier
    if is_complete and plan.wait_for.holds(present.union(stand_ins)):
        return Outlook("fire", coming, stand_ins)
    if round_.timed_out and time_can_fire(plan, round_):
        return Outlook("time out", coming, stand_ins)
    if traffic.earlier or (coming and plan.wait_for.holds(present.union(coming, spare))):
        return Outlook("wait", coming, spare, traffic.earlier | traffic.this_lap)
    belated = {term for term in traffic.belated if gate.lost.get(term, 0) <= gate.settled}
    if belated and (present or coming) and plan.wait_for.holds(present.union(coming, spare, belated)):
        return Outlook("wait", coming, spare, traffic.settled | traffic.this_lap)
    # It cannot hold. What is still coming is waited for only if a later round could use it.
    if max(gate.rounds) > round_.lap:
        return Outlook("wait" if coming else "give way", coming, spare, traffic.this_lap)
    return Outlook("wait" if traffic.later else "stuck", coming, spare, traffic.later)


def time_can_fire(plan: GatePlan, round_: Round) -> bool:
    """A timeout never takes the place of a person."""
    impersonal = plan.terms - plan.approvals
    return bool(round_.arrivals) and plan.wait_for.holds(impersonal.union(round_.arrivals, round_.waived))


def _oldest(gate: Gate) -> Round | None:
    laps = [lap for lap, round_ in gate.rounds.items() if round_.phase != "failed"]
    return gate.rounds[min(laps)] if laps else None


def _spare(gate: Gate, round_: Round, missing: Set[str]) -> dict[str, Arrival]:
    """Arrivals of earlier laps that can stand in for missing terms."""
    return {
        term: arrival
        for term, arrival in gate.stand_ins.items()
        if term in missing and gate.lost.get(term, 0) <= arrival.lap < round_.lap
    }


def _untie(flow: Flow, state: State, waiting: dict[str, Due]) -> Due | None:
    """Gates that wait only on each other would wait for ever, so one moves as if the others were not there."""
    waits_on = {name: tuple(outlook.waits_on) for name, (_, _, outlook) in waiting.items()}
    ahead = {name: reach(waits_on, [name]).keys() for name in waiting}
    stalled = {name for name in waiting if ahead[name] <= waiting.keys()}
    knot = [name for name in waiting if name in stalled and all(name in ahead[other] for other in ahead[name])]
    due = []
    for name, round_, held_up in map(waiting.__getitem__, knot):
        outlook = look(flow, state, name, round_, ignoring=stalled)
        if outlook.move in _FIRINGS:
            due.append((name, round_, outlook._replace(coming=held_up.coming)))
        elif outlook.move != "wait":
            due.append((name, round_, outlook))
    return min(due, key=lambda move: _harm(flow, state, *move), default=None)


def _harm(flow: Flow, state: State, name: str, round_: Round, outlook: Outlook) -> int:
    """A gate that fires ahead of an earlier lap drops that lap's work, so any other firing goes first."""
    if outlook.move in _FIRINGS:
        return 2 if Traffic(flow, state, name, round_).earlier else 0
    return 1 if outlook.move == "give way" else 3
