"""The run's state machine: one pure function from a state and an event to the next state.

`judge` makes the events that come from agents. `bus.journal` stores each entry and performs its effects.
"""

from msgspec.structs import replace

from agentmesh.calls import Outcome
from agentmesh.routing import escalation, onward, rounds
from agentmesh.routing.draft import Draft
from agentmesh.routing.entries import Abort, Entry
from agentmesh.routing.events import (
    Canceled,
    Event,
    Failed,
    Feedback,
    Finished,
    GateTimedOut,
    Resumed,
    Retried,
    Saved,
    Started,
)
from agentmesh.routing.outlook import next_move, time_can_fire
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import INPUT, Failure, Origin, Ref, Source, State, Status, Step


def advance(plan: Plan, state: State, event: Event, after: int = 0) -> tuple[State, Entry] | None:
    """The state after the event, and the log entry that says why. None if the event comes too late to matter.

    `after` is the sequence of the run's newest record: references to this event's result carry it.
    """
    if not applies(plan, state, event):
        return None
    draft = Draft(plan, state, event.at)
    match event:
        case Finished():
            _finished(draft, state.active[event.step], event, after)
        case Started():
            _started(draft)
        case Failed():
            _failed(draft, state.active[event.step], event)
        case Resumed() | Saved():
            _amend(draft, state.active[event.step], event)
        case GateTimedOut():
            draft.gate(event.gate).rounds[event.lap].timed_out = True
        case Canceled():
            _canceled(draft, event)
        case Retried():
            escalation.retry_run(draft)
        case Feedback():
            return state, Entry(event)
    if draft.state.gates:
        _settle_gates(draft)
    _conclude(draft, canceled=isinstance(event, Canceled))
    return draft.state, Entry(event, draft.effects, draft.notes)


def applies(plan: Plan, state: State, event: Event) -> bool:
    match event:
        case Finished():
            step = state.active.get(event.step)
            return step is not None and not _has_expired(plan, state.origin, step, event.at)
        case Started():
            return state.steps == 0
        case Failed() | Resumed() | Saved():
            return event.step in state.active
        case GateTimedOut():
            return _is_timing(state, event)
        case Canceled():
            return state.ended_at is None
        case Retried():
            return state.status == Status.FAILED and not state.halted and bool(failed_steps(state))
        case Feedback():
            return state.ended_at is not None


def failed_steps(state: State) -> list[Failure]:
    in_rounds = [f for gate in state.gates.values() for round_ in gate.rounds.values() for f in round_.failures]
    return [*state.failures, *in_rounds]


def _has_expired(plan: Plan, origin: Origin, step: Step, now: float) -> bool:
    """A person's answer after the timeout is none, even if the timer has not been seen to yet."""
    return step.agent in plan.topology.humans and now > step.at + plan.timeout_seconds(origin, step.agent)


def _is_timing(state: State, event: GateTimedOut) -> bool:
    round_ = state.gates[event.gate].rounds.get(event.lap) if event.gate in state.gates else None
    return round_ is not None and round_.phase != "failed" and not round_.timed_out and event.at >= round_.due


def _started(draft: Draft) -> None:
    origin = draft.state.origin
    key = draft.session_key(origin.agent) if origin.kind == "run" else origin.key
    source, laps = Source((Ref("", INPUT, 0),)), draft.begin_laps(origin.agent, {})
    draft.start(Step(draft.next_id, origin.agent, draft.now, source, key, laps, holds_reply=True))


def _finished(draft: Draft, step: Step, event: Finished, after: int) -> None:
    draft.end(step, Outcome.DELIVERED)
    if step.narration:
        onward.narrated(draft, step.narration, event.decisions)
    elif not step.escalation:
        onward.hand_on(draft, step, Ref(step.agent, step.id, after), event.decisions)
    elif event.action is None:
        escalation.resolve(draft, step, "fail", f"{step.agent} yielded no `action` of retry, proceed or fail")
    elif failed := escalation.resolve(draft, step, event.action):
        work = failed.narration.of if failed.narration else failed
        onward.hand_on(draft, work, Ref(work.agent, step.id, after), event.decisions, proceeding=True)


def _failed(draft: Draft, step: Step, event: Failed) -> None:
    draft.end(step, event.outcome)
    if step.escalation:
        escalation.resolve(draft, step, "fail", f"and so did {step.agent}: {event.error}")
    elif not step.narration:
        escalation.step_failed(draft, Failure(step, event.outcome, event.error))
    elif not onward.was_taken(step.narration):
        escalation.escalate_step(draft, Failure(step, event.outcome, f"narration failed: {event.error}"))


def _amend(draft: Draft, step: Step, event: Resumed | Saved) -> None:
    if isinstance(event, Saved):
        draft.state.active[step.id] = replace(step, memo=event.memo)
    else:
        draft.state.active[step.id] = replace(
            step, resumed=step.resumed + 1, resumed_alone=step.resumed_alone + event.alone
        )


def _canceled(draft: Draft, event: Canceled) -> None:
    for step in list(draft.state.active.values()):
        draft.end(step, Outcome.CANCELED)
    for name, gate in draft.state.gates.items():
        for round_ in gate.rounds.values():
            if round_.phase != "failed":
                rounds.drop(draft, name, round_)
    draft.state.gates, draft.state.failures = {}, ()
    draft.state.error = event.reason or None
    draft.effects.append(Abort())


def _settle_gates(draft: Draft) -> None:
    while due := next_move(draft.flow, draft.state):
        name, round_, outlook = due
        if outlook.move == "give way":
            rounds.give_way(draft, name, round_)
        elif outlook.move == "stuck":
            escalation.escalate_round(draft, name, round_, outlook)
        else:
            rounds.fire(draft, name, round_, outlook)


def _conclude(draft: Draft, canceled: bool) -> None:
    state = draft.state
    if not state.active:
        state.status = Status.CANCELED if canceled else Status.FAILED if state.error else Status.COMPLETED
        state.replied, state.ended_at = True, draft.now
        if not state.error:
            state.gates = {}
        return
    state.replied = state.replied or not _is_reply_held(state)
    state.status = Status.WAITING if _needs_a_person(draft) else Status.RUNNING


def _is_reply_held(state: State) -> bool:
    """Work that held the reply and failed holds it to the run's end, so that the caller learns of the failure."""
    return (
        any(step.holds_reply for step in state.active.values())
        or any(round_.holds_reply for gate in state.gates.values() for round_ in gate.rounds.values())
        or any(failure.step.holds_reply for failure in state.failures)
        or state.halted
    )


def _needs_a_person(draft: Draft) -> bool:
    """Only people are at work, and no gate's timeout will move the run without them."""
    state, humans = draft.state, draft.plan.topology.humans
    if not humans or any(step.agent not in humans for step in state.active.values()):
        return False
    return not any(
        round_.due and not round_.timed_out and round_.phase == "open" and time_can_fire(draft.flow.gates[name], round_)
        for name, gate in state.gates.items()
        for round_ in gate.rounds.values()
    )
