"""Turns an answer into a `Finished` event: its yields, and a decision for each route.

This is the only routing that reads payloads. It is done once for each answer, however often `advance` must try.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from msgspec import Raw, json
from msgspec.structs import replace

from agentmesh.routing import learning
from agentmesh.routing.events import Action, Decision, Finished, Result
from agentmesh.routing.learning import Rate
from agentmesh.routing.plan import AgentPlan, Plan
from agentmesh.routing.state import Origin, Step
from agentmesh.routing.yields import Reading

ACTIONS: tuple[Action, ...] = get_args(Action)


class Circumstances(NamedTuple):
    """Everything beside the answer that a decision may depend on."""

    now: float
    values: Mapping[str, Any]
    """The caller's context."""
    rates: Mapping[str, Mapping[str, Rate]]
    """Learned rates, by source and target."""
    random: Callable[[], float]


def judge(plan: Plan, origin: Origin, step: Step, output: dict[str, Any], given: Circumstances) -> Finished:
    if step.escalation:
        return _judge_manager(plan, step, output, given)
    return _judge_as(plan, step.agent, step, output, given, follow_routes=origin.kind != "send")


def judge_narration(step: Step, targets: Sequence[str], reason: str, now: float) -> Finished:
    decisions = tuple(Decision(target, "taken", by="narration") for target in targets)
    return Finished(step.id, result_of({"targets": list(targets)}), decisions, reason=reason, at=now)


def judge_router(
    plan: Plan, origin: Origin, step: Step, choice: str | None, message: str, given: Circumstances
) -> Finished:
    """Without a choice the conversation is over, and the router's own routes are judged like any agent's."""
    said = {"message": message}
    if choice is None:
        return judge(plan, origin, step, said, given)
    result = Result(_raw({"agent_id": choice, **said}), _raw(said))
    if origin.kind == "send":
        return Finished(step.id, result, at=given.now)
    router = plan.agent(step.agent).spec.router
    assert router
    if choice not in router.agents:
        error = f"the model chose {choice[:200]!r}, which is not in the roster"
    elif step.turn and len(step.turn.said) // 2 >= router.max_handoffs:
        error = f"the model chose {choice!r} after its {router.max_handoffs} handoffs were spent; raise max_handoffs"
    else:
        return Finished(step.id, result, (Decision(choice, "taken", by="router"),), at=given.now)
    return Finished(
        step.id, Result(result.output), (Decision(choice[:200], "error", by="router", reason=error),), at=given.now
    )


def answer_problems(plan: Plan, origin: Origin, step: Step, output: dict[str, Any]) -> list[str]:
    """Why a person's answer cannot be taken: a run must never turn on something that they did not say."""
    if step.escalation:
        return [] if output.get("action") in ACTIONS else [f"action: choose from {', '.join(ACTIONS)}"]
    agent = plan.agent(step.agent)
    reading = agent.contract.read(output)
    scope = agent.contract.scope(output, reading, {})
    read = {name for _, condition in agent.routes for name in condition.names} if origin.kind != "send" else set()
    unanswered = sorted(name for name in read - agent.spec.yields.keys() if name not in scope)
    return [*reading.problems, *(f"{name}: missing, and a route reads it" for name in unanswered)]


def result_of(value: Any) -> Result:
    return Result(_raw(value))


def _judge_manager(plan: Plan, step: Step, output: dict[str, Any], given: Circumstances) -> Finished:
    assert step.escalation
    contract = plan.agent(step.agent).contract
    asked = contract.scope(output, contract.read(output), {}).get("action", output.get("action"))
    action = asked if asked in ACTIONS else None
    failure = step.escalation.failure
    if action != "proceed" or failure is None:
        return Finished(step.id, result_of(output), action=action, at=given.now)
    # The rest of the manager's answer stands in for the failed step's.
    in_its_place = {name: value for name, value in output.items() if name != "action"}
    event = _judge_as(plan, failure.step.agent, step, in_its_place, given, follow_routes=True)
    result = Result(_raw(output), event.result.handed_on, event.result.handoffs)
    return replace(event, result=result, action=action, problems=())


def _judge_as(
    plan: Plan, name: str, step: Step, output: dict[str, Any], given: Circumstances, *, follow_routes: bool
) -> Finished:
    agent = plan.agent(name)
    reading = agent.contract.read(output)
    decisions: list[Decision] = []
    if agent.routes and follow_routes:
        decisions = _decide(agent, output, reading, {} if name in plan.topology.humans else given.values)
        if plan.mesh.manager.routing.mode == "learning":
            decisions = _skip_failing(plan, name, decisions, given)
    result = result_of(output) if reading.yields is output else Result(_raw(output), _raw(reading.yields))
    if reading.handoffs:
        result = replace(result, handoffs={target: _raw(payload) for target, payload in reading.handoffs.items()})
    return Finished(step.id, result, tuple(decisions), reading.problems, at=given.now)


def _decide(agent: AgentPlan, output: dict[str, Any], reading: Reading, values: Mapping[str, Any]) -> list[Decision]:
    scope = agent.contract.scope(output, reading, values)
    decisions = []
    for route, condition in agent.routes:
        verdict = condition.evaluate(scope)
        decisions.append(
            Decision(
                route.agent,
                "taken" if verdict.matched else "error" if verdict.error else "false",
                condition=route.condition[:500],
                seen=verdict.seen,
                reason=verdict.error,
                immediate=route.call_immediately and not agent.spec.communication_type,
            )
        )
    return decisions


def _skip_failing(plan: Plan, source: str, decisions: list[Decision], given: Circumstances) -> list[Decision]:
    rates, routing = given.rates.get(source, {}), plan.mesh.manager.routing
    matching = {d.agent: rates.get(d.agent) for d in decisions if d.verdict == "taken"}
    unmatched = frozenset(d.agent for d in decisions).difference(matching)
    skipped = _skippable(plan, source, matching, unmatched, given)
    reason = f"its success rate is below the threshold of {routing.confidence_threshold:g}"
    return [
        replace(d, verdict="skipped", rate=rates[d.agent].ratio, reason=reason)
        if d.verdict == "taken" and d.agent in skipped
        else d
        for d in decisions
    ]


def _skippable(
    plan: Plan, source: str, matching: dict[str, Rate | None], unmatched: frozenset[str], given: Circumstances
) -> frozenset[str]:
    """A gate may do without either of two routes but not without both, so the worst are given up first."""
    gone = frozenset() if plan.gate_requires(source, unmatched) else unmatched
    protected = plan.agent(source).unskippable | {t for t in matching if plan.gate_requires(source, gone | {t})}
    failing = learning.skipped(matching, protected, plan.mesh.manager.routing, given.random)
    for target in sorted(failing, key=lambda target: (given.rates[source][target].ratio, target)):
        if not plan.gate_requires(source, gone | {target}):
            gone |= {target}
    return gone - unmatched


def _raw(value: Any) -> Raw:
    return Raw(json.encode(value))
