"""A run as a series of changes. They are read off its log, so every reader gets the same ones in the same order."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from agentmesh.bus import blobs
from agentmesh.bus.follow import follow
from agentmesh.bus.formats import Record
from agentmesh.bus.log import Position, position_of
from agentmesh.routing.entries import Ask, Dispatch, Entry, StepEnded
from agentmesh.routing.history import StepReport, take_entry
from agentmesh.service.messages import RunAnswer
from agentmesh.service.runs import Runs

Change = StepReport | RunAnswer


async def changes(runs: Runs, run: str) -> AsyncGenerator[Change | None]:
    """A step when it is made and when it ends, and the run when its status or its reply changes, until its end.

    None says that there is nothing more for now. It comes every few seconds while the run stands still.
    """
    steps: dict[int, StepReport] = {}
    told: tuple[str, bool] | None = None
    async with aclosing(follow(runs.bus, run)) as batches:
        async for records in batches:
            for seq, record in records:
                position, state = position_of(seq, record), record.state
                for step in _changed_steps(steps, record):
                    yield await _with_output(runs, step, position)
                if told != (told := (state.status, state.replied)):
                    yield await runs.answer(position)
            if not told or (records and records[-1][1].state.ended_at):
                return
            yield None


def _changed_steps(steps: dict[int, StepReport], record: Record) -> list[StepReport]:
    changed = []
    for entry in record.entries:
        take_entry(steps, entry)
        changed += [replace(steps[step]) for step in _steps_in(entry)]
    return changed


def _steps_in(entry: Entry) -> list[int]:
    ended = [note.step for note in entry.notes if isinstance(note, StepEnded)]
    return ended + [effect.step.id for effect in entry.effects if isinstance(effect, Dispatch | Ask)]


async def _with_output(runs: Runs, step: StepReport, position: Position) -> StepReport:
    if step.ended_at and step.id in position.results:
        step.output = (await blobs.fetch(runs.bus.store, position.results[step.id])).output
    return step
