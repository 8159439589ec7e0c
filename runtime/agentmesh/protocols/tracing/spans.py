"""A run's spans, worked out from its records. The names follow OpenTelemetry's conventions for generative AI."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from agentmesh.bus.formats import Record
from agentmesh.calls import Activity, Outcome
from agentmesh.routing.entries import Ask, Dispatch, Entry, StepEnded
from agentmesh.routing.events import Decision, Finished, Result, Retried, Started
from agentmesh.routing.history import StepReport, take_entry
from agentmesh.routing.ids import span_id
from agentmesh.routing.state import Join, Origin, State, Status

Attributes = dict[str, str | int | float | tuple[str, ...]]
MAX_CONTENT_BYTES = 4096


@dataclass(slots=True)
class Span:
    name: str
    id: str
    parent: str | None
    began: float
    ended: float
    attributes: Attributes
    content: dict[str, str]
    """Attributes that may hold a payload."""
    error: str | None = None
    """A kind of failure, in our own words."""
    is_call: bool = False
    links: list[str] = field(default_factory=list)
    routes: list[Attributes] = field(default_factory=list)


def no_parent(trace: str) -> str:
    """The span id in the `traceparent` of a run that begins its trace."""
    return span_id(trace, 0)


class RunSpans:
    """Takes a run's records in order. A span is made when it has ended."""

    def __init__(self, mesh: str, origin: Origin) -> None:
        assert origin.traceparent
        self._mesh, self._origin = mesh, origin
        _, self.trace, caller, _ = origin.traceparent.split("-")
        self._caller = None if caller == no_parent(self.trace) else caller
        self._steps: dict[int, StepReport] = {}
        self._joins: dict[int, Join] = {}
        self._input = ""
        self._retries, self._began = 0, origin.at

    def can_take(self, record: Record) -> bool:
        """False if it follows records with new steps that were not taken."""
        made = sum(isinstance(effect, Dispatch | Ask) for entry in record.entries for effect in entry.effects)
        return len(self._steps) + made == record.state.steps

    def take(self, record: Record) -> list[Span]:
        spans = [span for entry in record.entries for span in self._take_entry(entry)]
        if record.state.ended_at and not record.is_feedback:
            spans.append(self._run_span(record.state, record.state.ended_at))
        return spans

    @property
    def _run_span_id(self) -> str:
        return span_id(self._origin.run, -self._retries)

    def _take_entry(self, entry: Entry) -> Iterator[Span]:
        event = entry.event
        take_entry(self._steps, entry)
        if isinstance(event, Started):
            self._input = _excerpt(event.input)
        elif isinstance(event, Retried):
            # The run's span has ended and was sent, so each retry has its own, under the one before.
            self._caller = self._run_span_id
            self._retries, self._began = self._retries + 1, event.at
        for effect in entry.effects:
            if isinstance(effect, Dispatch | Ask) and effect.step.input.join:
                self._joins[effect.step.id] = effect.step.input.join
        for note in entry.notes:
            if isinstance(note, StepEnded):
                step = self._steps[note.step]
                output = _excerpt(event.result) if isinstance(event, Finished) and event.step == step.id else ""
                span = self._step_span(step, event.at, output)
                yield span
                yield from (_activity_span(span.id, n, activity) for n, activity in enumerate(step.activities))

    def _run_span(self, state: State, ended: float) -> Span:
        attributes: Attributes = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": self._mesh,
            "agentmesh.run.kind": self._origin.kind,
            "agentmesh.run.status": state.status.value,
        }
        content = {"agentmesh.input": self._input, "agentmesh.error": state.error or ""}
        return Span(
            f"invoke_workflow {self._mesh}",
            self._run_span_id,
            self._caller,
            self._began,
            ended,
            attributes | self._of_the_run(),
            content,
            state.status.value if state.status == Status.FAILED else None,
        )

    def _step_span(self, step: StepReport, ended: float, output: str) -> Span:
        attributes: Attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": step.agent,
            "agentmesh.step.id": step.id,
            "agentmesh.step.role": step.role.value,
            "agentmesh.step.outcome": str(step.status),
            "agentmesh.step.attempts": step.attempts,
        }
        if step.began_at:
            attributes["agentmesh.step.queue_wait_seconds"] = step.began_at - step.queued_at
        if join := self._joins.pop(step.id, None):
            attributes |= {f"agentmesh.gate.{name}": getattr(join, name) for name in Join.__struct_fields__}
        return Span(
            f"invoke_agent {step.agent}",
            span_id(self._origin.run, step.id),
            self._run_span_id,
            step.queued_at,
            ended,
            attributes | self._of_the_run(),
            {"agentmesh.output": output, "agentmesh.error": step.error or ""},
            None if step.status in (Outcome.DELIVERED, Outcome.CANCELED) else str(step.status),
            is_call=True,
            links=[span_id(self._origin.run, earlier) for earlier in step.after],
            routes=[_route(decision) for decision in step.decisions],
        )

    def _of_the_run(self) -> Attributes:
        return {"agentmesh.run.id": self._origin.run, "gen_ai.conversation.id": self._origin.session}


def _activity_span(step: str, number: int, activity: Activity) -> Span:
    operation, attributes = "execute_tool", Attributes({"gen_ai.tool.name": activity.name})
    if activity.kind == "model":
        operation = "chat"
        attributes = {
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": activity.name,
            "gen_ai.usage.input_tokens": activity.input_tokens,
            "gen_ai.usage.output_tokens": activity.output_tokens,
        }
    return Span(
        f"{operation} {activity.name}",
        span_id(step, number),
        step,
        activity.began,
        activity.ended,
        attributes | {"gen_ai.operation.name": operation},
        {"agentmesh.detail": activity.detail, "agentmesh.error": activity.error},
        f"{activity.kind}_error" if activity.error else None,
        is_call=activity.kind == "model",
    )


def _route(decision: Decision) -> Attributes:
    # A name that a model made up is its output, and so a payload.
    target = "" if decision.by == "router" and decision.verdict == "error" else decision.agent
    return {"target": target, "verdict": decision.verdict, "by": decision.by, "condition": decision.condition}


def _excerpt(result: Result) -> str:
    return bytes(memoryview(result.output)[:MAX_CONTENT_BYTES]).decode(errors="ignore")
