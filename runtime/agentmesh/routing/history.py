"""A run's steps, put together from its log's entries."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from agentmesh.calls import Activity
from agentmesh.routing.entries import Ask, Dispatch, Entry, Resolved, StepEnded
from agentmesh.routing.events import Action, Decision, Event, Failed, Finished, Resumed
from agentmesh.routing.state import Role, Step


class StepReport(Struct, kw_only=True):
    """`status` is the delivery's outcome, or `running` or `waiting` while it has none."""

    id: int
    agent: str
    status: str
    role: Role
    after: list[int]
    """The steps whose results it was given."""
    parent: int | None
    """The step that it hangs from in the run's tree: at a join, the last to arrive."""
    retry_of: int | None
    key: str | None
    queued_at: float
    began_at: float | None = None
    ended_at: float | None = None
    attempts: int = 0
    resumed: int = 0
    """How often it was taken up again after a crash or a restart."""
    output: Any = None
    error: str | None = None
    problems: tuple[str, ...] = ()
    decisions: tuple[Decision, ...] = ()
    reason: str = ""
    action: Action | None = None
    by: str | None = None
    activities: tuple[Activity, ...] = ()


def steps_of(entries: Iterable[Entry]) -> list[StepReport]:
    """Without outputs, which may be stored elsewhere."""
    steps: dict[int, StepReport] = {}
    for entry in entries:
        take_entry(steps, entry)
    return list(steps.values())


def take_entry(steps: dict[int, StepReport], entry: Entry) -> None:
    """Bring the reports, by step id, up to date with the run's next entry."""
    event = entry.event
    if isinstance(event, Finished | Failed):
        _take_answer(steps[event.step], event)
    elif isinstance(event, Resumed):
        steps[event.step].resumed += 1
    for note in entry.notes:
        if isinstance(note, StepEnded):
            steps[note.step].status, steps[note.step].ended_at = note.outcome, event.at
        elif isinstance(note, Resolved) and note.action != "proceed" and isinstance(event, Finished):
            steps[event.step].decisions = ()  # A `proceed` that was refused took no route.
    for effect in entry.effects:
        if isinstance(effect, Dispatch | Ask):
            status = "waiting" if isinstance(effect, Ask) else "running"
            steps[effect.step.id] = _report(effect.step, status, event)


def _report(step: Step, status: str, cause: Event) -> StepReport:
    after = _given(step)
    trigger = cause.step if isinstance(cause, Finished | Failed) else None
    follows_trigger = trigger is not None and (trigger in after or step.retry_of or not after)
    return StepReport(
        id=step.id,
        agent=step.agent,
        status=status,
        role=step.role,
        after=after,
        parent=trigger if follows_trigger else step.retry_of or max(after, default=None),
        retry_of=step.retry_of or None,
        key=step.key,
        queued_at=step.at,
    )


def _given(step: Step) -> list[int]:
    if step.escalation and step.escalation.failure:
        return [step.escalation.failure.step.id]
    refs = (step.narration.result,) if step.narration else step.input.refs
    return [ref.step for ref in refs if ref.step > 0]


def _take_answer(report: StepReport, event: Finished | Failed) -> None:
    report.began_at, report.attempts, report.activities = event.began, event.attempts, event.activities
    if isinstance(event, Failed):
        report.error = event.error
    else:
        report.problems, report.decisions, report.reason = event.problems, event.decisions, event.reason
        report.action, report.by = event.action, event.by
