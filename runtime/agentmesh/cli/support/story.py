"""An `Explanation` as the terminal shows it: the tree of steps, the gates, and the agents that did not run."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from agentmesh.calls import Activity
from agentmesh.cli.support.screen import SHORT_ID, colour_of, duration, excerpt, status, table, text
from agentmesh.routing.explain.reports import Explanation
from agentmesh.routing.explain.wording import values_seen, with_detail
from agentmesh.routing.history import StepReport
from agentmesh.routing.state import Role

_MARKS = {"delivered": "✓", "running": "●", "waiting": "?", "canceled": "-"}
_DEEPEST = 4
"""Below this, an only child stands under its parent, so that a loop does not run off the screen."""
_NARROWEST_NOTES = 32


def story(run: Explanation) -> RenderableType:
    parts: list[RenderableType] = [headline(run), Steps(run), *_section("Gates", _rounds(run))]
    for title, may_run in (("Not yet run", True), ("Did not run", False)):
        absent = [a for a in run.not_run if a.may_still_run == may_run and a.cause != "send"]
        parts += _section(title, [(absence.agent, absence.summary) for absence in absent])
    if run.error:
        label = "Reason: " if run.status == "canceled" else "Error: "
        parts += ["", Text.assemble((label, "bold red"), text(run.error))]
    return Group(*parts)


def headline(run: Explanation) -> Text:
    took = duration((run.ended_at or time.time()) - run.started_at)
    return Text.assemble(
        (f"Run {run.run_id[:SHORT_ID]}", "bold"), " ", status(run.status), f" {'in' if run.ended_at else 'for'} {took}"
    )


class Steps:
    """The tree, with each step's start and length, and its notes beside it or, on a narrow screen, below."""

    def __init__(self, run: Explanation, newest: int = 0) -> None:
        """With `newest`, only that many of the last steps."""
        self._run, self._branches = run, list(_tree(run.steps))[-newest:]
        self._steps = {step.id: step for step in run.steps}
        self._escalations = {escalation.step: escalation.summary for escalation in run.escalations}

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        rows = [self._cells(branch) for branch in self._branches]
        widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
        is_beside = options.max_width - sum(widths) >= _NARROWEST_NOTES
        for branch, cells in zip(self._branches, rows, strict=True):
            lines = [Text().join(cell + " " * (width - len(cell)) for cell, width in zip(cells, widths, strict=True))]
            margin = Text.assemble((branch.stem.ljust(sum(widths) if is_beside else len(branch.prefix) + 4), "dim"))
            room = max(options.max_width - len(margin), 1)
            lines += [margin + line for note in self._notes(branch.step) for line in note.wrap(console, room)]
            if is_beside and len(lines) > 1:
                lines[:2] = [lines[0] + lines[1][len(margin) :]]
            yield from lines

    def _cells(self, branch: _Branch) -> tuple[Text, Text, Text]:
        step, began = branch.step, branch.step.began_at or branch.step.queued_at
        mark = Text(f"{_MARKS.get(step.status, '✗')} ", colour_of(step.status))
        role = "" if step.role == Role.WORK else f" ({step.role})"
        return (
            Text.assemble((branch.prefix, "dim"), mark, text(step.agent), (role, "dim")),
            Text.assemble((f"+{duration(began - self._run.started_at)}", "dim")),
            text(duration((step.ended_at or time.time()) - began)),
        )

    def _notes(self, step: StepReport) -> Iterator[Text]:
        yield from _cause(step, self._steps)
        if step.id in self._escalations:
            yield text(self._escalations[step.id])
        yield from _course(step)
        if step.output is not None:
            yield text(excerpt(step.output, 500))


class _Branch(NamedTuple):
    step: StepReport
    prefix: str
    stem: str
    """What carries the tree's lines past the step's notes."""


def _tree(steps: list[StepReport]) -> Iterator[_Branch]:
    children: dict[int | None, list[StepReport]] = defaultdict(list)
    for step in steps:
        children[step.parent].append(step)
    stack = [("  ", "  ", root) for root in reversed(children[None])]
    while stack:
        prefix, below, step = stack.pop()
        own = children[step.id]
        yield _Branch(step, prefix, f"{below}│" if own else below)
        if len(below) > 3 * (_DEEPEST if len(own) == 1 else 3 * _DEEPEST):
            stack += [(below, below, child) for child in reversed(own)]
        else:
            stack += [(f"{below}└─ ", f"{below}   ", child) for child in own[-1:]]
            stack += [(f"{below}├─ ", f"{below}│  ", child) for child in reversed(own[:-1])]


def _section(title: str, rows: list[tuple[str, str]]) -> list[RenderableType]:
    return ["", Text(title, "bold"), table(["", ""], ((f"  {name}", words) for name, words in rows))] if rows else []


def _rounds(run: Explanation) -> list[tuple[str, str]]:
    total, so_far, rows = Counter(round_.gate for round_ in run.rounds), Counter[str](), []
    for round_ in run.rounds:
        so_far[gate := round_.gate] += 1
        rows.append((gate if total[gate] == 1 else f"{gate}, round {so_far[gate]}", round_.summary))
    return rows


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
