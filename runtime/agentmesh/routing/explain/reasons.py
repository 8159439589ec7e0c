"""What the agents that ran did about one that did not: a reason for each way into it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from agentmesh.calls import Outcome
from agentmesh.routing.events import Decision
from agentmesh.routing.explain.reports import Reason
from agentmesh.routing.explain.wording import listed, values_seen, with_detail
from agentmesh.routing.history import StepReport
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Role
from agentmesh.routing.values import shorten


def reasons_by_target(plan: Plan, steps: Sequence[StepReport]) -> dict[str, list[Reason]]:
    """Of an agent that ran several times, its last step speaks, and a router's last word."""
    by_agent: dict[tuple[str, Role], list[StepReport]] = defaultdict(list)
    for step in steps:
        by_agent[step.agent, step.role].append(step)
    escalated = {step.parent: step for step in steps if step.role == Role.ESCALATION}
    reasons: dict[str, list[Reason]] = defaultdict(list)
    for (_, role), own in by_agent.items():
        if role != Role.ESCALATION:
            last = next((step for step in own if step.ended_at is None), own[-1])
            found = _of_narration(plan, last) if role == Role.NARRATION else _of_work(plan, own, last, escalated)
            for target, reason in found:
                reasons[target].append(reason)
    return reasons


def _of_work(
    plan: Plan, own: list[StepReport], last: StepReport, escalated: dict[int | None, StepReport]
) -> Iterator[tuple[str, Reason]]:
    routes, roster = plan.topology.routes[last.agent], plan.topology.rosters[last.agent]
    manager = escalated.get(last.id)
    if manager and manager.ended_at is None:
        reason = Reason("pending", f"{manager.agent} is deciding what to do about {last.agent}", last.agent, last.id)
        yield from ((target, reason) for target in (*routes, *roster))
        return
    # A manager that proceeds answers in the failed step's place, and its answer is routed.
    decisions = (manager.decisions if manager else ()) or last.decisions
    if last.status != Outcome.DELIVERED and not decisions:
        yield from ((target, _unfinished(last)) for target in (*routes, *roster))
        return
    for decision in decisions:
        if decision.by == "condition":
            yield decision.agent, _decided(last, decision)
    if roster:
        yield from _of_router(own, last, roster, routes)


def _of_router(
    own: list[StepReport], last: StepReport, roster: tuple[str, ...], routes: tuple[str, ...]
) -> Iterator[tuple[str, Reason]]:
    choice = next((decision for decision in last.decisions if decision.by == "router"), None)
    if choice is None:
        turns = [(d.agent, step) for step in own for d in step.decisions if d.by == "router" and d.verdict == "taken"]
        what = f"chose {listed(agent for agent, _ in turns)}" if turns else "answered by itself"
        speaker = turns[-1][1] if turns else last
        reason = Reason(
            "router", with_detail(f"the router {last.agent} {what}", speaker.reason), last.agent, speaker.id
        )
        yield from ((target, reason) for target in roster)
        return
    if choice.verdict == "error":
        reason = Reason("failed", f"the router {last.agent} failed: {choice.reason}", last.agent, last.id)
    else:
        summary = with_detail(f"the router {last.agent} gave the turn to {choice.agent}", last.reason)
        reason = Reason("router", summary, last.agent, last.id)
    yield from ((target, reason) for target in (*roster, *routes))


def _of_narration(plan: Plan, step: StepReport) -> Iterator[tuple[str, Reason]]:
    if step.status == Outcome.DELIVERED:
        what = f"chose {listed(decision.agent for decision in step.decisions) or 'nobody'}"
    else:
        what = "is still deciding" if step.ended_at is None else "gave no answer"
    summary = with_detail(f"the narration of {step.agent} {what}", step.reason or shorten(step.error or ""))
    reason = Reason("narration", summary, step.agent, step.id)
    return ((target, reason) for target in plan.topology.narration_targets(step.agent))


def _unfinished(step: StepReport) -> Reason:
    if step.ended_at is None:
        what = "still waits for a person" if step.status == "waiting" else "is still at work"
        return Reason("pending", f"{step.agent} {what}", step.agent, step.id)
    if step.status == Outcome.CANCELED:
        return Reason("canceled", f"the run was canceled before {step.agent} answered", step.agent, step.id)
    summary = with_detail(f"{step.agent} failed and handed nothing on", shorten(step.error or "", 200))
    return Reason("failed", summary, step.agent, step.id)


def _decided(step: StepReport, decision: Decision) -> Reason:
    facts = step.agent, step.id, decision.condition, decision.seen, decision.rate
    condition = f"`{decision.condition}`"
    match decision.verdict:
        case "false":
            summary = with_detail(f"{condition} was false at {step.agent}", values_seen(decision))
            return Reason("condition_false", summary, *facts)
        case "error":
            summary = f"{condition} could not be evaluated at {step.agent}: {decision.reason}"
            return Reason("condition_error", summary, *facts)
        case "skipped":
            summary = f"learning skipped the route from {step.agent}, at a rate of {decision.rate:.2f}"
            return Reason("learning", f"{summary}: {decision.reason}", *facts)
        case "taken":
            return Reason("limit", f"{step.agent} sent it work, but the run had passed its limit of steps", *facts)
