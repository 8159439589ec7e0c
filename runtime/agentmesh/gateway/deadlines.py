"""Ends the sends whose timeout passes in a queue while no caller waits. `overdue` looks only at a queue's head."""

import asyncio
import time
from contextlib import suppress

from agentmesh.bus.errors import Unreadable
from agentmesh.bus.formats import Record
from agentmesh.bus.index import Index
from agentmesh.routing.state import State, Status
from agentmesh.service.runs import Runs
from agentmesh.tasks import in_groups

_LOOK_SECONDS = 1.0


class Deadlines:
    """They are read off the log, so a send with a timeout costs no more writes than one without."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._by_run: dict[str, float] = {}

    def observe(self, record: Record) -> None:
        self._note(record.state)

    async def watch(self) -> None:
        """Until an error, after which it can be begun again."""
        await in_groups(map(self._look, await self._running()))
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            now = time.time()
            await in_groups(map(self._look, [run for run, deadline in self._by_run.items() if deadline < now]))

    async def _running(self) -> set[str]:
        """The runs whose records were followed before. The young come first, as they move on to the rows."""
        index = Index(self._runs.bus)
        _, progress = await index.progress()
        return {summary.run for summary in progress.young} | {row.run for row in await index.open_rows(Status.RUNNING)}

    async def _look(self, run: str) -> None:
        position = None
        with suppress(Unreadable):
            position = await self._runs.journal.log.position(run)
        if position:
            self._note((await self._runs.end_if_untaken(position)).state)
        else:
            self._by_run.pop(run, None)

    def _note(self, state: State) -> None:
        if state.origin.deadline and state.status == Status.RUNNING:
            self._by_run[state.origin.run] = state.origin.deadline
        else:
            self._by_run.pop(state.origin.run, None)
