"""What can still come to a gate's round, judged by where the run's work stands and which lap it carries."""

import sys
from collections.abc import Container, Iterator

from agentmesh.routing.flow import Flow
from agentmesh.routing.state import Gate, Laps, Round, State, Step

STEP = ""
"""Where a round's gate would be named as what holds some work: an active step holds it."""
_LAP_TO_COME = sys.maxsize
_NONE: frozenset[str] = frozenset()


class Traffic:
    """Each of `this_lap`, `settled`, `earlier` and `later` names who holds such work: STEP, or other gates."""

    def __init__(self, flow: Flow, state: State, name: str, round_: Round, ignoring: Container[str] = ()) -> None:
        plan, lap, settled = flow.gates[name], round_.lap, state.gates[name].settled
        self.missing = missing = plan.terms.difference(round_.arrivals, round_.waived)
        self.coming: set[str] = set()
        """Missing terms that are on their way in the round's own lap."""
        self.this_lap: set[str] = set()
        self.belated: set[str] = set()
        """Missing terms that work of a settled lap can still bring, too late for that lap but in time to stand in."""
        self.settled: set[str] = set()
        self.earlier: set[str] = set()
        """Work that can open a round before this one."""
        self.later: set[str] = set()
        """Work that can open a round after this one."""
        others = {other: gate for other, gate in state.gates.items() if other != name}
        for holder, agent, laps in _places(flow, state):
            if holder == name or holder in ignoring:
                continue
            terms, leads_in, renews = plan.way(agent, _closed(others, laps) if others else _NONE)
            theirs = laps.get(name, 0)
            if theirs == lap:
                if terms := terms & missing:
                    self.coming |= terms
                    self.this_lap.add(holder)
            elif theirs > settled:
                if leads_in:
                    (self.earlier if theirs < lap else self.later).add(holder)
            elif terms := (terms & missing) - plan.approvals:
                self.belated |= terms
                self.settled.add(holder)
            if renews:
                self.later.add(holder)


def _places(flow: Flow, state: State) -> Iterator[tuple[str, str, Laps]]:
    """Everywhere that the run's work stands: who holds it, the agent from which it would go on, and its laps."""
    for step in state.active.values():
        for work in _work_behind(state, step) if step.escalation else (step,):
            yield STEP, work.agent, work.laps
            if work.turn:
                yield STEP, work.turn.router, work.laps
    for name, gate in state.gates.items():
        for round_ in gate.rounds.values():
            if round_.phase != "failed":
                yield name, name, round_.laps | dict.fromkeys(flow.laps_begun_by[name], _LAP_TO_COME)


def _work_behind(state: State, step: Step) -> list[Step]:
    """The failed steps that an escalation may yet revive."""
    assert step.escalation
    if step.escalation.failure:
        return [step.escalation.failure.step]
    assert step.escalation.gate
    return [failure.step for failure in state.gates[step.escalation.gate].rounds[step.escalation.lap].failures]


def _closed(gates: dict[str, Gate], laps: Laps) -> frozenset[str]:
    """The gates that would drop what work of these laps brings them."""
    closed = _NONE
    for name, lap in laps.items():
        if (gate := gates.get(name)) and (
            lap <= gate.settled or (lap in gate.rounds and gate.rounds[lap].phase == "failed")
        ):
            closed |= {name}
    return closed
