"""An `Explanation` as the terminal shows it: the tree of steps, the gates, and the agents that did not run."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from rich.console import Group, RenderableType
from rich.text import Text

from agentmesh.calls import Activity
from agentmesh.cli.support.screen import SHORT_ID, colour_of, duration, excerpt, status, table, text
from agentmesh.routing.explain.reports import Explanation
from agentmesh.routing.explain.wording import values_seen, with_detail
from agentmesh.routing.history import StepReport
from agentmesh.routing.state import Role

_MARKS = {"delivered": "✓", "running": "●", "waiting": "?", "canceled": "-"}
_DEEPEST = 6
"""Below this, an only child stands under its parent, so that a loop does not run off the screen."""


def story(run: Explanation) -> RenderableType:
    parts: list[RenderableType] = [headline(run), steps_table(run)]
    if run.rounds:
        parts += ["", Text("Gates", "bold"), table(["", ""], ((f"  {r.gate}", r.summary) for r in run.rounds))]
    for title, may_run in (("Not yet run", True), ("Did not run", False)):
        if rows := [
            (f"  {a.agent}", a.summary) for a in run.not_run if a.may_still_run == may_run and a.cause != "send"
        ]:
            parts += ["", Text(title, "bold"), table(["", ""], rows)]
    if run.error:
        parts += [
            "",
            Text.assemble(("Error: " if run.status != "canceled" else "Reason: ", "bold red"), text(run.error)),
        ]
    return Group(*parts)


def headline(run: Explanation) -> Text:
    took = duration((run.ended_at or time.time()) - run.started_at)
    return Text.assemble(
        (f"Run {run.run_id[:SHORT_ID]}", "bold"), " ", status(run.status), f" {'in' if run.ended_at else 'for'} {took}"
    )


def steps_table(run: Explanation, newest: int = 0) -> RenderableType:
    """With `newest`, only that many of the last rows."""
    steps, rows = {step.id: step for step in run.steps}, []
    escalations = {escalation.step: escalation.summary for escalation in run.escalations}
    for prefix, step in list(_tree(run.steps))[-newest:]:
        mark = Text(f"{_MARKS.get(step.status, '✗')} ", colour_of(step.status))
        name = Text.assemble((prefix, "dim"), mark, text(step.agent))
        name.append("" if step.role == Role.WORK else f" ({step.role})", "dim")
        notes = [*_cause(step, steps), *filter(None, [escalations.get(step.id)]), *_course(step)]
        notes += [] if step.output is None else [excerpt(step.output, 500)]
        began = step.began_at or step.queued_at
        took = duration((step.ended_at or time.time()) - began)
        lines = Text("\n").join(note if isinstance(note, Text) else text(note) for note in notes)
        rows.append((name, text(f"+{duration(began - run.started_at)}", "dim"), took, lines))
    return table(["", "", "", ""], rows)


def _tree(steps: list[StepReport]) -> Iterator[tuple[str, StepReport]]:
    children: dict[int | None, list[StepReport]] = defaultdict(list)
    for step in steps:
        children[step.parent].append(step)
    stack = [("  ", "  ", root) for root in reversed(children[None])]
    while stack:
        prefix, below, step = stack.pop()
        yield prefix, step
        own = children[step.id]
        if len(below) > 3 * (_DEEPEST if len(own) == 1 else 2 * _DEEPEST):
            stack += [(below, below, child) for child in reversed(own)]
        else:
            stack += [(f"{below}└─ ", f"{below}   ", child) for child in own[-1:]]
            stack += [(f"{below}├─ ", f"{below}│  ", child) for child in reversed(own[:-1])]


def _cause(step: StepReport, steps: Mapping[int, StepReport]) -> Iterator[Text]:
    """Why the step was made, where there was a choice."""
    if step.retry_of:
        yield text("tried again", "dim")
    elif len(step.after) > 1:
        yield text(f"joins {', '.join(steps[before].agent for before in step.after)}", "dim")
    elif step.parent and step.role == Role.WORK:
        taken = (d for d in steps[step.parent].decisions if d.agent == step.agent and d.verdict == "taken")
        for decision in [decision for decision in taken if decision.condition][:1]:
            yield text(with_detail(f"`{decision.condition}`", values_seen(decision)), "dim")


def _course(step: StepReport) -> Iterator[Text]:
    """How it went, beyond a plain answer."""
    if step.status != "delivered":
        words = "waits for a person" if step.status == "waiting" else step.status
        yield text(f"{words}: {step.error}" if step.error else words, colour_of(step.status))
    facts = [
        f"{step.attempts} attempts" if step.attempts > 1 else "",
        "resumed after a crash or a restart" if step.resumed else "",
        f"answered by {step.by}" if step.by else "",
        f"reason: {step.reason}" if step.reason else "",
    ]
    yield from map(text, filter(None, facts))
    yield from (text(problem, "yellow") for problem in step.problems)
    yield from map(_activity, step.activities)


def _activity(activity: Activity) -> Text:
    tokens = activity.input_tokens or activity.output_tokens
    facts = [
        f"{activity.kind} {activity.name}",
        duration(activity.ended - activity.began),
        f"{activity.input_tokens} tokens in, {activity.output_tokens} out" if tokens else "",
        activity.error,
    ]
    return text(", ".join(filter(None, facts)), "red" if activity.error else "blue")
