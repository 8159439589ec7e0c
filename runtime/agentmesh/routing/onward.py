"""Where a finished step's work goes: along routes, to narration, or on through a router's conversation."""

from agentmesh.calls import Outcome
from agentmesh.routing import escalation, rounds
from agentmesh.routing.draft import Draft
from agentmesh.routing.entries import Remember
from agentmesh.routing.events import Decision
from agentmesh.routing.state import Failure, Narration, Ref, Review, Source, Step, Turn


def hand_on(
    draft: Draft, step: Step, result: Ref, decisions: tuple[Decision, ...], *, proceeding: bool = False
) -> None:
    """With `proceeding`, the result is the manager's, in place of a step that failed."""
    state, spec = draft.state, draft.plan.agent(step.agent).spec
    if decisions and decisions[0].by == "router":
        _hand_off(draft, step, result, decisions[0])
        return
    is_specialist = step.turn is not None and step.turn.router != step.agent
    draft.outdate(step.agent, step.laps)
    if state.origin.session_id and not proceeding:
        draft.effects.append(Remember(result))
    if step.holds_reply and not is_specialist:
        state.reply = state.reply | {step.agent: result}
    taken = _take_routes(draft, step, result, decisions)
    if is_specialist:
        _return_to_router(draft, step, result)
    if spec.narration and not proceeding and state.origin.kind != "send":
        narration = Narration(step, result, taken, _unevaluated(decisions))
        draft.start(Step(draft.next_id, step.agent, draft.now, step.input, laps=step.laps, narration=narration))
    elif not taken and not is_specialist:
        _end_branch(draft, step, result, "" if proceeding else _unevaluated(decisions))


def narrated(draft: Draft, narration: Narration, decisions: tuple[Decision, ...]) -> None:
    open_to_it = set(draft.plan.topology.narration_targets(narration.of.agent)).difference(narration.taken)
    added = _take_routes(draft, narration.of, narration.result, tuple(d for d in decisions if d.agent in open_to_it))
    if not (added or was_taken(narration)):
        _end_branch(draft, narration.of, narration.result, narration.unevaluated)


def was_taken(narration: Narration) -> bool:
    """Something other than narration has the work."""
    turn = narration.of.turn
    return bool(narration.taken) or (turn is not None and turn.router != narration.of.agent)


def _take_routes(draft: Draft, step: Step, result: Ref, decisions: tuple[Decision, ...]) -> tuple[str, ...]:
    # Several matching routes to one target make one delivery.
    immediate: dict[str, bool] = {}
    for decision in decisions:
        if decision.verdict == "taken":
            immediate[decision.agent] = immediate.get(decision.agent, False) or decision.immediate
    reviewed = Review(step.agent, step.input) if step.agent in draft.plan.topology.humans else None
    source = Source((result,))
    for target, is_immediate in immediate.items():
        holds_reply = step.holds_reply and is_immediate
        if target in draft.flow.gates:
            rounds.arrive(draft, target, result, step.laps, holds_reply, reviewed)
        else:
            draft.start_work(target, source, step.laps, holds_reply=holds_reply, reviewed=reviewed)
    return tuple(immediate)


def _unevaluated(decisions: tuple[Decision, ...]) -> str:
    return "; ".join([f"`{d.condition}`: {d.reason}" for d in decisions if d.verdict == "error"][:3])


def _end_branch(draft: Draft, step: Step, result: Ref, unevaluated: str) -> None:
    if unevaluated:
        # Nothing took the work, and a condition could not say whether something should have: that is no success.
        error = f"no route took the work, and a condition could not be evaluated: {unevaluated}"
        escalation.escalate_step(draft, Failure(step, Outcome.DELIVERED, error))
    else:
        draft.state.result = draft.state.result | {step.agent: result}


def _hand_off(draft: Draft, step: Step, message: Ref, decision: Decision) -> None:
    if decision.verdict == "error":
        draft.state.result = draft.state.result | {step.agent: message}
        draft.lose(step.agent, step.laps)
        draft.fail(f"{step.agent}: {decision.reason}", Failure(step, Outcome.DELIVERED, decision.reason))
        return
    before = step.turn or Turn(step.agent, step.input, ())
    turn = Turn(step.agent, before.opening, (*before.said, message))
    draft.start_work(decision.agent, Source((message,)), step.laps, holds_reply=step.holds_reply, turn=turn)


def _return_to_router(draft: Draft, step: Step, answer: Ref) -> None:
    assert step.turn
    router = step.turn.router
    turn = Turn(router, step.turn.opening, (*step.turn.said, answer))
    # Not `start_work`: a router's turns are one lap.
    source, key = Source((answer,)), draft.session_key(router)
    draft.start(Step(draft.next_id, router, draft.now, source, key, step.laps, step.holds_reply, turn=turn))
