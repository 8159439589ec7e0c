"""Why each agent that had no step had none, traced up to the root cause."""

from collections.abc import Callable, Sequence

from agentmesh.routing.explain.reasons import reasons_by_target
from agentmesh.routing.explain.reports import Absence, Reason, RoundReport
from agentmesh.routing.history import StepReport
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import State
from agentmesh.routing.topology import reach

_MOST_REASONS_IN_A_SUMMARY = 3
_LONGEST_CHAIN = 16


def absences(plan: Plan, state: State, steps: Sequence[StepReport], rounds: Sequence[RoundReport]) -> list[Absence]:
    ran = {step.agent for step in steps}
    absent = [name for name in plan.mesh.agents if name not in ran]
    if state.origin.kind == "send":
        reason = Reason("send", f"a send goes to {state.origin.agent} alone, and follows no route")
        return [_absence(name, [reason], [reason], [], False) for name in absent]
    trace = _Trace(plan, state, absent, steps, rounds)
    return [trace.absence(name) for name in absent]


class _Trace:
    """Gives each absent agent either reasons of its own or an absent agent before it. The best cause is tried first."""

    def __init__(
        self, plan: Plan, state: State, absent: list[str], steps: Sequence[StepReport], rounds: Sequence[RoundReport]
    ) -> None:
        topology, found = plan.topology, reasons_by_target(plan, steps)
        self._absent = dict.fromkeys(absent)
        self._onward = {name: (*topology.routes[name], *topology.rosters[name]) for name in absent}
        self._reasons = {name: found.get(name, []) for name in absent}
        self._own: dict[str, list[Reason]] = {}
        self._before: dict[str, str] = {}
        self._may_run = _may_still_run(plan, state)
        self._gates = {round_.gate: round_ for round_ in rounds if round_.gate in self._absent}
        for name, round_ in self._gates.items():
            self._own[name] = [Reason("gate", round_.summary)]
            self._reasons[name] = self._own[name] + [r for r in self._reasons[name] if r.cause != "limit"]
        open_gates = [name for name, round_ in self._gates.items() if round_.status in ("waiting", "escalated")]
        self._settle(self._with_cause(lambda reason: reason.cause == "pending"), open_gates)
        self._settle(self._with_cause(lambda reason: reason.cause != "narration"), list(self._gates))
        called = {target for targets in self._onward.values() for target in targets}
        for names in ([name for name in absent if name not in called], absent):
            self._settle({name: self._reasons[name] or [_uncalled(plan, state, name)] for name in names}, [])

    def absence(self, name: str) -> Absence:
        chain, reasons = self._chain(name), self._reasons[name]
        root = self._own[chain[-1] if chain else name]
        leading = self._own.get(name) or [Reason("upstream", self._comes_after(chain[0]), chain[0])]
        absence = _absence(
            name, leading, leading + [r for r in reasons if r not in leading], chain, name in self._may_run
        )
        if chain:
            is_named = len(chain) == 1 and name not in self._own
            absence.summary += f"{':' if is_named else f'; as for {chain[-1]},'} {_summary(root)}"
        return absence

    def _with_cause(self, wanted: Callable[[Reason], bool]) -> dict[str, list[Reason]]:
        return {name: own for name, reasons in self._reasons.items() if (own := list(filter(wanted, reasons)))}

    def _settle(self, reasons: dict[str, list[Reason]], gates: list[str]) -> None:
        """These agents have reasons of their own, and explain all that lies behind them and is still unexplained."""
        fresh = {name: own for name, own in reasons.items() if self._is_unexplained(name)}
        self._own |= fresh
        frontier = [*gates, *fresh]
        for name in frontier:
            for target in filter(self._is_unexplained, self._onward[name]):
                self._before[target] = name
                frontier.append(target)

    def _is_unexplained(self, name: str) -> bool:
        return name in self._absent and name not in self._own and name not in self._before

    def _chain(self, name: str) -> list[str]:
        chain = {name: None}
        while (before := self._before.get(name) or self._missing_term(name)) and before not in chain:
            chain[name := before] = None
        names = list(chain)[1:]
        while names and names[-1] not in self._own:  # A gate whose missing term lies behind it.
            names.pop()
        return names if len(names) <= _LONGEST_CHAIN else [*names[: _LONGEST_CHAIN - 1], names[-1]]

    def _missing_term(self, name: str) -> str | None:
        round_ = self._gates.get(name)
        terms = (*round_.skipped, *round_.failed, *round_.pending) if round_ else ()
        return next((term for term in terms if term in self._absent), None)

    def _comes_after(self, before: str) -> str:
        return f"it comes after {before}, which {'has not run yet' if before in self._may_run else 'did not run'}"


def _absence(name: str, leading: list[Reason], reasons: list[Reason], upstream: list[str], may_run: bool) -> Absence:
    return Absence(
        agent=name,
        cause=leading[0].cause,
        summary=_summary(leading),
        may_still_run=may_run,
        reasons=reasons,
        upstream=upstream,
    )


def _summary(reasons: list[Reason]) -> str:
    return "; ".join(reason.summary for reason in reasons[:_MOST_REASONS_IN_A_SUMMARY])


def _may_still_run(plan: Plan, state: State) -> set[str]:
    starts = [name for name, gate in state.gates.items() if any(r.phase != "failed" for r in gate.rounds.values())]
    for step in state.active.values():
        work = step.escalation.failure.step if step.escalation and step.escalation.failure else step
        starts += [work.agent, work.turn.router] if work.turn else [work.agent]
    manager = plan.mesh.manager.escalate_to
    return {*reach(plan.topology.paths, starts), *([manager] if starts and manager else [])}


def _uncalled(plan: Plan, state: State, name: str) -> Reason:
    if name == plan.mesh.manager.escalate_to:
        return Reason("no_escalation", "it decides about escalations, and there was none")
    if plan.mesh.agents[name].subscriptions:
        return Reason("unreachable", "it listens for events, which start runs of their own")
    return Reason("unreachable", f"no route that this run could take leads to it from {state.origin.agent}")
