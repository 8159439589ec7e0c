"""A run in words: what ran, what each gate did, and why every other agent did not run. It only reads the log.

`reports` has the shapes, `gates` the rounds, and `absences` traces the `reasons` up to a root cause.
"""

from collections import Counter
from collections.abc import Sequence

from agentmesh.routing.entries import Ask, Dispatch, Entry, Resolved
from agentmesh.routing.events import Failed, Finished
from agentmesh.routing.explain.absences import absences
from agentmesh.routing.explain.gates import rounds_of
from agentmesh.routing.explain.reports import Edge, EscalationReport, Explanation
from agentmesh.routing.explain.wording import with_detail
from agentmesh.routing.history import StepReport, steps_of
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import State, Step

__all__ = ["Explanation", "explain"]


def explain(plan: Plan, entries: Sequence[Entry], state: State) -> Explanation:
    """`plan` is the revision that the run began on, and `state` is the state after the last entry."""
    origin, steps, rounds = state.origin, steps_of(entries), rounds_of(plan, entries, state)
    escalations = _escalations(entries)
    return Explanation(
        run_id=origin.run,
        mesh=plan.mesh.name,
        revision=origin.revision,
        agent=origin.agent,
        session_id=origin.session,
        status=state.status,
        error=state.error,
        started_at=origin.at,
        ended_at=state.ended_at,
        steps=steps,
        edges=_edges(steps, escalations),
        rounds=rounds,
        escalations=escalations,
        not_run=absences(plan, state, steps, rounds),
    )


def _edges(steps: list[StepReport], escalations: list[EscalationReport]) -> list[Edge]:
    # A manager that proceeds takes the routes of the agent that failed.
    in_place_of = {escalation.step: escalation.agent for escalation in escalations}
    taken = Counter(
        (in_place_of.get(step.id, step.agent), target, by)
        for step in steps
        for target, by in dict.fromkeys((d.agent, d.by) for d in step.decisions if d.verdict == "taken")
    )
    escalated = Counter((escalation.agent, escalation.manager) for escalation in escalations)
    return [Edge(*way, count) for way, count in taken.items()] + [
        Edge(*way, "escalation", count) for way, count in escalated.items()
    ]


def _escalations(entries: Sequence[Entry]) -> list[EscalationReport]:
    reports: dict[int, EscalationReport] = {}
    for entry in entries:
        resolved = next((note for note in entry.notes if isinstance(note, Resolved)), None)
        if resolved and isinstance(entry.event, Finished | Failed):
            report = reports[entry.event.step]
            report.action, report.reason = resolved.action, resolved.reason
            outcome = with_detail(f"the action was {resolved.action}", resolved.reason)
            report.summary = f"{report.manager} was asked about {report.agent}, and {outcome}"
        for effect in entry.effects:
            if isinstance(effect, Dispatch | Ask) and effect.step.escalation:
                reports[effect.step.id] = _asked(effect.step)
    return list(reports.values())


def _asked(step: Step) -> EscalationReport:
    assert step.escalation
    agent = step.escalation.failure.step.agent if step.escalation.failure else step.escalation.gate
    assert agent
    summary = f"{step.agent} was asked about {agent}, and has not answered"
    return EscalationReport(step=step.id, manager=step.agent, agent=agent, error=step.escalation.error, summary=summary)
