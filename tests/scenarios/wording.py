"""A run's log in the words of a transcript."""

from agentmesh.routing.entries import Abort, Arrived, Ask, Dispatch, Fired, LeftToGate, Resolved, StepEnded, Stuck
from agentmesh.routing.events import GateTimedOut
from agentmesh.routing.inputs import context_for, input_for
from agentmesh.testing.journal import plain


def describe(entry, journal):
    if isinstance(entry.event, GateTimedOut):
        yield f"gate {entry.event.gate}, lap {entry.event.lap}: its timeout passes"
    for decision in getattr(entry.event, "decisions", ()):
        if decision.verdict != "taken":
            yield f"not to {decision.agent}: {decision.reason or f'`{decision.condition}` is false'}"
    yield from filter(None, map(_note, entry.notes))
    for effect in entry.effects:
        if isinstance(effect, Dispatch | Ask):
            yield _step("ask" if isinstance(effect, Ask) else "call", effect.step, journal)
        elif isinstance(effect, Abort):
            yield "calls in progress are stopped"


def standing(run):
    lines = [] if run.reply is None or not _holds_replies(run) else [f"reply {_flow(run.reply)}"]
    if run.status == "completed":
        lines.append(f"run completed with {_flow(run.result)}")
    elif run.status != "running":
        lines.append(f"run {run.status}" + (f": {run.error}" if run.error and not run.pending else ""))
    return lines


def _holds_replies(run):
    """Elsewhere the reply is always the entry's yields, which is not worth a line."""
    agents = run.journal.plan.mesh.agents.values()
    return any(agent.router or any(route.call_immediately for route in agent.can_call) for agent in agents)


def _note(note):
    match note:
        case StepEnded(step, agent, "timeout" | "canceled" | "handler_error" as outcome):
            return f"{agent}#{step} ends: {outcome}"
        case Arrived(gate, lap, agent, step, fate):
            return f"gate {gate}, lap {lap}: {agent}#{step} is {fate}"
        case LeftToGate(gate, lap, step, settled):
            return f"gate {gate}, lap {lap}: {'has fired without' if settled else 'is left the failure of'} #{step}"
        case Fired(gate, lap, _, cause, _, stood_in):
            why = {"held": "", "timeout": " on its timeout", "proceed": " as the manager said"}[cause]
            return f"gate {gate}, lap {lap}: fires{why}" + "".join(f", #{step} stands in" for step in stood_in)
        case Stuck(gate, lap):
            return f"gate {gate}, lap {lap}: cannot hold"
        case Resolved(action=action, reason=reason):
            return f"the action is {action}" + (f": {reason}" if reason else "")


def _step(verb, step, journal):
    if step.narration:
        return f"narrate {step.agent}#{step.id}"
    given = plain(input_for(step, journal.results))
    if step.escalation:
        return f"{verb} {step.agent}#{step.id} about {given['cause']}: {given['error']}"
    words = [f"{verb} {step.agent}#{step.id}"]
    if step.input.join:
        words.append(f"with {_flow(given['upstream_yields'])}")
        words += [
            f"{k} {_flow(given[f'upstream_{k}'])}" for k in ("skipped", "failed", "pending") if given[f"upstream_{k}"]
        ]
    elif given:
        words.append(f"with {_flow(given)}")
    context = plain(context_for(journal.state.origin, step, journal.results, 1))
    if "reviewed" in context:
        words.append(f"reviewed {_flow(context['reviewed'])}")
    if step.retry_of:
        words.append(f"under the idempotency key {context['idempotency_key']}")
    return " ".join(words)


def _flow(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_flow(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return str(value).lower() if isinstance(value, bool) else str(value)
