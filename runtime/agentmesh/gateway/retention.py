"""Removes runs whose retention has ended, oldest first. It works from the list of ended runs, so spares open ones."""

import time
from collections import defaultdict

from agentmesh.bus import sessions
from agentmesh.bus.index import Index, Progress, Summary
from agentmesh.bus.streams import Stream
from agentmesh.service.runs import Runs
from agentmesh.tasks import in_groups

_SAFETY_SECONDS = 1.0
"""A retry or feedback is refused once retention ends. One that was let in just before has this long to be recorded."""
_LOOK_AGAIN_SECONDS = 1.9
_SWEEP_SECONDS = 0.5


class Retention:
    def __init__(self, runs: Runs, index: Index) -> None:
        self._runs = runs
        self._store = runs.bus.store
        self._index = index
        self._next_look = 0.0
        self._kept_since = 0.0
        """When the oldest listed run ended, or the list was last seen empty. No page is read until that is due."""

    async def sweep(self, progress: Progress) -> bool:
        """Clear what is due of the oldest page, and move `first_page` on if that is all. True if more may be due."""
        if time.monotonic() < self._next_look:
            return False
        retention = (await self._runs.revisions.current.get()).mesh.retention
        if self._kept_since + retention > time.time():
            self._next_look = time.monotonic() + _LOOK_AGAIN_SECONDS
            return False
        row, page = await self._index.page(progress.first_page)
        due = [summary for summary in page.runs if (summary.ended_at or 0) + retention + _SAFETY_SECONDS < time.time()]
        if due:
            removed = await self._remove_some(due)
            page.runs = [summary for summary in page.runs if summary not in removed]
            row = await self._index.save_page(progress.first_page, page, row)
            if len(removed) < len(due):
                return True
        if page.runs or progress.first_page == progress.last_page:
            self._kept_since = min((summary.ended_at or 0 for summary in page.runs), default=time.time())
            self._next_look = time.monotonic() + _LOOK_AGAIN_SECONDS
            return False
        if row:
            await self._store.delete(Stream.INDEX, row)
        progress.first_page += 1
        return True

    async def _remove_some(self, due: list[Summary]) -> set[Summary]:
        """Those that there was time for: the indexer waits meanwhile."""
        used = {stream for stream in (Stream.BLOBS, Stream.SESSIONS) if (await self._store.state(stream))["messages"]}
        by_session = defaultdict[str, list[Summary]](list)
        for summary in due:
            by_session[summary.session_id or summary.run].append(summary)
        removed, deadline = set[Summary](), time.monotonic() + _SWEEP_SECONDS

        async def in_turn(session_id: str) -> None:
            for summary in by_session[session_id]:
                if time.monotonic() < deadline:
                    await self._remove(summary, session_id, used)
                    removed.add(summary)

        await in_groups(map(in_turn, by_session), size=8)
        return removed

    async def _remove(self, summary: Summary, session_id: str, used: set[Stream]) -> None:
        position = await self._runs.journal.log.position(summary.run)
        if position is None or position.state.ended_at != summary.ended_at:
            return  # It was retried, and is listed again when it ends again.
        if Stream.SESSIONS in used:
            await sessions.leave(self._store, session_id, summary.run)
        if Stream.BLOBS in used and (chunk := await self._store.last(Stream.BLOBS, summary.run)):
            await self._erase(Stream.BLOBS, summary.run, chunk.seq)
        # The log last: while it is there, all of this is tried again.
        await self._erase(Stream.LOG, summary.run, position.seq)

    async def _erase(self, stream: Stream, key: str, newest: int) -> None:
        """A purge alone leaves a file at its full size while an open run has a message in it. A delete shrinks it."""
        await self._store.purge(stream, key, before=newest)
        await self._store.delete(stream, newest)
