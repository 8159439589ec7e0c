"""Failures and stuck gates: who decides about them, and what each answer does."""

from msgspec.structs import replace

from agentmesh.routing import rounds
from agentmesh.routing.draft import Draft
from agentmesh.routing.entries import Resolved, Stuck
from agentmesh.routing.events import Action
from agentmesh.routing.outlook import Outlook, look
from agentmesh.routing.state import Escalation, Failure, Round, Step

MAX_RETRIES = 3
_NOT_A_PERSON = "only a person can proceed without a person's answer"


def step_failed(draft: Draft, failure: Failure) -> None:
    step = failure.step
    if draft.state.origin.kind == "send":
        draft.fail(failure.error, failure)
        return
    gates = () if step.turn else draft.flow.gates_absorbing(step.agent)
    if not gates:
        escalate_step(draft, failure)
        return
    draft.lose(step.agent, step.laps)
    for name in gates:
        rounds.take_failure(draft, name, failure)


def escalate_step(draft: Draft, failure: Failure) -> None:
    step = failure.step
    draft.lose(step.agent, step.laps)
    if step.turn:
        draft.lose(step.turn.router, step.laps)
    escalation = Escalation(_cause(failure), failure)
    if not draft.start_escalation(escalation, step.input, holds_reply=step.holds_reply):
        draft.fail(escalation.error, failure)


def escalate_round(draft: Draft, name: str, round_: Round, outlook: Outlook) -> None:
    source = rounds.joined(draft, name, round_, outlook)
    assert source.join
    skipped, failed = source.join.skipped, source.join.failed
    draft.notes.append(Stuck(name, round_.lap, skipped, failed))
    causes = [f"{term} was skipped" for term in skipped] + (
        [_cause(f) for f in round_.failures] or [f"{term} failed" for term in failed]
    )
    error = f"{name} waits for `{draft.flow.gates[name].wait_for.text}`, which cannot hold: {'; '.join(causes[:8])}"
    if draft.start_escalation(Escalation(error, gate=name, lap=round_.lap), source):
        round_.phase = "escalated"
    else:
        rounds.fail(draft, name, round_, error)


def resolve(draft: Draft, manager: Step, action: Action, reason: str = "") -> Step | None:
    """Act on the manager's answer. Returns the failed step, if the run is to go on as though it had answered."""
    escalation = manager.escalation
    assert escalation
    by_person = manager.agent in draft.plan.topology.humans
    if escalation.failure:
        return _resolve_step(draft, escalation.failure, action, by_person, reason)
    assert escalation.gate
    name, round_ = escalation.gate, draft.gate(escalation.gate).rounds[escalation.lap]
    round_.phase = "open"
    if action != "fail":
        reason = _retry_round(draft, name, round_) if action == "retry" else _waive(draft, name, round_, by_person)
    draft.notes.append(Resolved("fail" if reason else action, gate=name, lap=round_.lap, reason=reason))
    if reason or action == "fail":
        rounds.fail(draft, name, round_, _with_reason(escalation.error, reason))
    return None


def retry_run(draft: Draft) -> None:
    """Make every failed step again, and reopen the rounds that failed for want of them."""
    state = draft.state
    failures = list(state.failures)
    state.error, state.failures, state.replied, state.ended_at = None, (), False, None
    # A send gets its own time anew, and none of a caller's that has stopped waiting for it.
    timeout = state.origin.timeout
    state.origin = replace(state.origin, deadline=draft.now + timeout if timeout else None)
    for name, gate in state.gates.items():
        for round_ in gate.rounds.values():
            failures += round_.failures
            rounds.reopen(draft, name, round_)
    _repeat(draft, failures, retries=0)


def _resolve_step(draft: Draft, failure: Failure, action: Action, by_person: bool, reason: str) -> Step | None:
    step = failure.step
    if action == "retry" and step.retries >= MAX_RETRIES:
        action, reason = "fail", f"it was retried {MAX_RETRIES} times"
    if action == "proceed" and step.agent in draft.plan.topology.humans and not by_person:
        action, reason = "fail", _NOT_A_PERSON
    draft.notes.append(Resolved(action, step=step.id, reason=reason, agent=step.agent))
    if action == "retry":
        draft.repeat(step, step.retries + 1)
    elif action == "fail":
        draft.fail(_with_reason(_cause(failure), reason), failure)
    return step if action == "proceed" else None


def _retry_round(draft: Draft, name: str, round_: Round) -> str:
    """Returns why not, if it cannot be done. So does `_waive`."""
    if round_.retries >= MAX_RETRIES:
        return f"it was retried {MAX_RETRIES} times"
    if not round_.failures and look(draft.flow, draft.state, name, round_).move == "stuck":
        return "it has no failed step to retry"
    round_.retries += 1
    rounds.start_timer(draft, name, round_)
    _repeat(draft, list(round_.failures), round_.retries)
    return ""


def _waive(draft: Draft, name: str, round_: Round, by_person: bool) -> str:
    plan = draft.flow.gates[name]
    outlook = look(draft.flow, draft.state, name, round_)
    alive = {*round_.arrivals, *outlook.coming, *outlook.stand_ins}
    waived = {*round_.waived, *plan.terms - alive - (set() if by_person else plan.approvals)}
    if not plan.wait_for.holds(alive | waived) or not alive | waived:
        return _NOT_A_PERSON
    round_.waived = tuple(sorted(waived))
    return ""


def _repeat(draft: Draft, failures: list[Failure], retries: int) -> None:
    # One failure may have been left to several gates: it is retried once, for all of them.
    steps = {failure.step.id: failure.step for failure in failures}
    for gate in draft.state.gates.values():
        for round_ in gate.rounds.values():
            round_.failures = tuple(failure for failure in round_.failures if failure.step.id not in steps)
    for step in steps.values():
        draft.repeat(step, retries)


def _cause(failure: Failure) -> str:
    return f"{failure.step.agent}: {failure.error}"


def _with_reason(error: str, reason: str) -> str:
    return f"{error} ({reason})" if reason else error
