"""Removes runs whose retention has ended, oldest first. It works from the list of ended runs, so spares open ones."""

import time

from agentmesh.bus import sessions
from agentmesh.bus.index import Index, Progress, Summary
from agentmesh.bus.streams import Stream
from agentmesh.service.runs import Runs
from agentmesh.tasks import in_groups

_SAFETY_SECONDS = 1.0
"""A retry or feedback is refused once retention ends. One that was let in just before has this long to be recorded."""
_LOOK_AGAIN_SECONDS = 1.0


class Retention:
    def __init__(self, runs: Runs, index: Index) -> None:
        self._runs = runs
        self._store = runs.bus.store
        self._index = index
        self._next_look = 0.0

    async def sweep(self, progress: Progress) -> bool:
        """Clear what is due of the oldest page, and move `first_page` on if that is all. True if more may be due."""
        if time.monotonic() < self._next_look:
            return False
        retention = (await self._runs.revisions.current.get()).mesh.retention
        row, page = await self._index.page(progress.first_page)
        due = [summary for summary in page.runs if (summary.ended_at or 0) + retention + _SAFETY_SECONDS < time.time()]
        if due:
            has_blobs = await self._store.next(Stream.BLOBS, ">") is not None
            await in_groups((self._remove(summary, has_blobs) for summary in due), size=8)
            page.runs = sorted(set(page.runs) - set(due), key=lambda summary: summary.seq)
            row = await self._index.save_page(progress.first_page, page, row)
        if page.runs or progress.first_page == progress.last_page:
            self._next_look = time.monotonic() + _LOOK_AGAIN_SECONDS
            return False
        if row:
            await self._store.delete(Stream.INDEX, row)
        progress.first_page += 1
        return True

    async def _remove(self, summary: Summary, has_blobs: bool) -> None:
        position = await self._runs.journal.log.position(summary.run)
        if position is None or position.state.ended_at != summary.ended_at:
            return  # It was retried, and is listed again when it ends again.
        if summary.session_id:
            await sessions.forget(self._store, summary.session_id, summary.run)
        if has_blobs:
            await self._store.purge(Stream.BLOBS, summary.run)
        await self._store.purge(Stream.LOG, summary.run)
