"""What an agent is given for a step: its `input` and its `context`. Payloads pass through as JSON text, unread."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Raw, json

from agentmesh.routing.events import Event, Finished, Result, Started
from agentmesh.routing.state import INPUT, VALUES, Origin, Ref, Source, Step

Results = Mapping[int, Result]
"""By step id."""

VALUES_REF = Ref("", VALUES, 0)


def results_in(event: Event) -> dict[int, Result]:
    if isinstance(event, Finished):
        return {event.step: event.result}
    if isinstance(event, Started):
        return {INPUT: event.input, VALUES: event.values} if event.values else {INPUT: event.input}
    return {}


def needs(origin: Origin, step: Step) -> Iterator[Ref]:
    """The results that go into the step's call."""
    yield from step.input.refs
    if origin.has_values:
        yield VALUES_REF
    if step.reviewed:
        yield from step.reviewed.input.refs
    if step.narration:
        yield step.narration.result
    if step.turn and step.turn.router == step.agent:
        yield from step.turn.opening.refs
        yield from step.turn.said


def input_for(step: Step, results: Results) -> Any:
    if step.escalation is None:
        return build(step.input, step.agent, results)
    failure, gate = step.escalation.failure, step.escalation.gate
    agent = failure.step.agent if failure else gate
    assert agent
    return {
        "agent": agent,
        "cause": "gate" if failure is None else failure.outcome.replace("delivered", "no_route"),
        "error": step.escalation.error,
        "input": build(step.input, agent, results),
    }


def build(source: Source, target: str, results: Results) -> Any:
    if source.join is None:
        return _handed(results[source.refs[0].step], target)
    arrived = [(ref.agent, results[ref.step]) for ref in source.refs]
    return {
        "upstream_yields": {agent: _handed(result, target) for agent, result in arrived},
        "upstream_results": {agent: _shaped(result, target) or result.output for agent, result in arrived},
        "upstream_skipped": source.join.skipped,
        "upstream_failed": source.join.failed,
        "upstream_pending": source.join.pending,
    }


def context_for(origin: Origin, step: Step, results: Results, attempt: int) -> dict[str, Any]:
    first = step.retry_of or step.id
    sender = step.input.refs[0].agent if step.input.refs and not step.input.join else None
    context = {
        "run_id": origin.run,
        "session_id": origin.session,
        "agent": step.agent,
        "key": step.key,
        "sender": origin.sender if first == 1 else sender or None,
        "message_id": (origin.message_id or origin.run) if first == 1 else idempotency_key(origin, step),
        "correlation_id": origin.correlation_id or origin.run,
        "idempotency_key": idempotency_key(origin, step),
        "attempt": attempt,
        "topic": origin.topic,
        "values": results[VALUES].output if origin.has_values else {},
    }
    if first == 1 and origin.kind != "run":
        context |= {"format": origin.format, "schema_name": origin.schema_name, "content_type": origin.content_type}
    if step.reviewed:
        context["reviewed"] = build(step.reviewed.input, step.reviewed.agent, results)
    if step.escalation:
        context["escalation"] = True
    return context


def values_of(origin: Origin, results: Results) -> dict[str, Any]:
    return json.decode(results[VALUES].output, type=dict) if origin.has_values else {}


def idempotency_key(origin: Origin, step: Step) -> str:
    return f"{origin.run}-{step.retry_of or step.id}"


def _handed(result: Result, target: str) -> Raw:
    return _shaped(result, target) or result.handed_on


def _shaped(result: Result, target: str) -> Raw | None:
    """The payload that the sender made for this target, or for any."""
    return result.handoffs.get(target) or result.handoffs.get("*")
