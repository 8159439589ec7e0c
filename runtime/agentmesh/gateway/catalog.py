"""Walks the index in the order of a list: open runs by their starts, then ended ones by their ends, the newest first.

A walk keeps the log sequence at which it began. A run that was open then keeps its place among the open ones when it
ends, so however the runs move on between two pages, none is met twice and none is passed over.
"""

import asyncio
import heapq
from collections import deque
from collections.abc import AsyncGenerator, Hashable, Iterable
from contextlib import aclosing
from itertools import groupby, product
from operator import attrgetter
from typing import NamedTuple

from agentmesh.bus.index import PAGE_RUNS, Index, OpenRow, Progress, Summary
from agentmesh.bus.streams import token
from agentmesh.routing.state import Status

CURSOR_PATTERN = r"^(open|ended)(-[0-9]{1,30}){3}$"
_OPEN = (Status.RUNNING, Status.WAITING)
_SKETCH_BITS = 8192
_PAGES_AT_ONCE = 16


class Filter(NamedTuple):
    status: Status | None = None
    agent: str | None = None
    session_id: str | None = None
    in_session: bool = False
    """Only runs that named a session."""

    def admits(self, summary: Summary) -> bool:
        return (
            self.status in (None, summary.status)
            and self.agent in (None, summary.agent)
            and self.session_id in (None, summary.session_id or summary.run)
            and not (self.in_session and summary.session_id is None)
        )


class Place(NamedTuple):
    """Where a run stands in a walk. The earlier place is the greater, and as text it is a cursor."""

    part: str
    major: int
    minor: int
    since: int

    @classmethod
    def parse(cls, cursor: str) -> Place:
        part, *numbers = cursor.split("-")
        return cls(part, *map(int, numbers))

    def __str__(self) -> str:
        return "-".join(map(str, self))


class Candidate(NamedTuple):
    """The index is a little behind the log, which has the last word on whether this is listed."""

    place: Place
    run: str
    session_token: str
    ended_at: float | None = None


class Catalog:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._sketches: dict[int, int] = {}
        """A Bloom filter for each full page that was read, so that a search reads only pages that may match."""

    async def walk(self, wanted: Filter, since: int | None, after: Place | None) -> AsyncGenerator[Candidate]:
        progress = await self._index.caught_up()
        since, newest_page = progress.seq if since is None else since, progress.last_page
        if after and after.part == "ended":
            newest_page = min(after.major, newest_page)
        else:
            for run, (row, *_) in groupby(await self._open_since(since, progress, wanted), attrgetter("run")):
                place = Place("open", int(row.started_ms), int(run, 16), since)
                if after is None or place < after:
                    yield Candidate(place, run, row.session)
        if wanted.status in _OPEN:
            return
        async with aclosing(self._pages(progress, newest_page, wanted)) as pages:
            async for number, summaries in pages:
                for summary in filter(wanted.admits, reversed(summaries)):
                    place = Place("ended", number, summary.seq, since)
                    if summary.seq <= since and (after is None or place < after):
                        yield Candidate(place, summary.run, token(summary.session_id or summary.run), summary.ended_at)

    async def _open_since(self, since: int, progress: Progress, wanted: Filter) -> Iterable[OpenRow]:
        """The newest first. A run that is moving on may have two rows."""
        rows = [OpenRow.of(summary) for summary in progress.young if wanted.admits(summary)]
        stored: Iterable[OpenRow] = ()
        if wanted.status in (None, *_OPEN):
            session = token(wanted.session_id) if wanted.session_id else "*"
            stored = await self._index.open_rows(wanted.status or "*", wanted.agent or "*", session)
        stored = (row for row in stored if not (wanted.in_session and row.session == token(row.run)))
        # Only now: the indexer lists a run as ended before it removes its row.
        rows += [OpenRow.of(summary) for summary in await self._ended_since(since, progress) if wanted.admits(summary)]
        return heapq.merge(stored, sorted(rows, reverse=True), reverse=True)

    async def _ended_since(self, since: int, progress: Progress) -> list[Summary]:
        """The indexer may have filled pages that `progress` does not count yet."""
        pages = deque([await self._page(progress.last_page)])
        while len(pages[-1]) == PAGE_RUNS:
            pages.append(await self._page(progress.last_page + len(pages)))
        for number in range(progress.last_page - 1, progress.first_page - 1, -1):
            if pages[0] and pages[0][0].seq <= since:
                break
            pages.appendleft(await self._page(number))
        return [summary for page in pages for summary in page if summary.seq > since]

    async def _pages(
        self, progress: Progress, newest: int, wanted: Filter
    ) -> AsyncGenerator[tuple[int, list[Summary]]]:
        """The further one reads, the more are fetched at a time."""
        self._sketches = {number: bits for number, bits in self._sketches.items() if number >= progress.first_page}
        needed, count = _needed_bits(wanted), 1
        numbers = [
            n for n in range(newest, progress.first_page - 1, -1) if self._sketches.get(n, -1) & needed == needed
        ]
        while numbers:
            some, numbers, count = numbers[:count], numbers[count:], min(2 * count, _PAGES_AT_ONCE)
            for number, summaries in zip(some, await asyncio.gather(*map(self._page, some)), strict=True):
                if number < progress.last_page and number not in self._sketches:
                    self._sketches[number] = _sketch(summaries)
                yield number, summaries

    async def _page(self, number: int) -> list[Summary]:
        return (await self._index.page(number))[1].runs


def _sketch(summaries: list[Summary]) -> int:
    kinds = {(summary.status, summary.agent, summary.session_id is not None) for summary in summaries}
    filters = {f for status, agent, named in kinds for f in product((status, None), (agent, None), (named, False))}
    return _bits([*filters, *(summary.session_id or summary.run for summary in summaries)])


def _needed_bits(wanted: Filter) -> int:
    return _bits(filter(None, [(wanted.status, wanted.agent, wanted.in_session), wanted.session_id]))


def _bits(keys: Iterable[Hashable]) -> int:
    return sum(1 << bit for bit in {hash(key) % _SKETCH_BITS for key in keys})
