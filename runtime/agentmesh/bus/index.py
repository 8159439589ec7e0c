"""The rows that say which runs there are, and what was learned from them. `gateway.indexer` writes them from the log.

An open run has a row whose key can be filtered on; one that has only just begun is listed in `Progress` instead, as
most end before they need a row. Ended runs fill numbered pages, in the order of their ends.
"""

import asyncio
import time
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from agentmesh.bus.connection import Bus
from agentmesh.bus.errors import Conflict
from agentmesh.bus.formats import Versioned, decode, encode
from agentmesh.bus.store import Store
from agentmesh.bus.streams import Stream, token
from agentmesh.routing.learning import Rate
from agentmesh.routing.state import State, Status

PAGE_RUNS = 256


class Summary(Struct, frozen=True, array_like=True, gc=False):
    run: str
    status: Status
    agent: str
    revision: str
    session_id: str | None
    started_at: float
    ended_at: float | None
    seq: int
    """The record that this was taken from."""

    @classmethod
    def of(cls, seq: int, state: State) -> Summary:
        origin = state.origin
        return cls(
            origin.run, state.status, origin.agent, origin.revision, origin.session_id, origin.at, state.ended_at, seq
        )


class OpenRow(NamedTuple):
    """All of it is in the row's key. The newest sorts last."""

    started_ms: str
    run: str
    status: str
    agent: str
    session: str
    revision: str

    @classmethod
    def of(cls, summary: Summary) -> OpenRow:
        session = token(summary.session_id or summary.run)
        return cls(
            f"{summary.started_at * 1000:014.0f}", summary.run, summary.status, summary.agent, session, summary.revision
        )

    @property
    def key(self) -> str:
        return "open." + ".".join(self)


class Progress(Versioned):
    seq: int = 0
    """The log has been read up to here."""
    first_page: int = 0
    last_page: int = 0
    young: list[Summary] = []
    rates: dict[str, dict[str, Rate]] = {}
    """By source and target."""


class Page(Versioned):
    runs: list[Summary] = []


class Index:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._store: Store = bus.store

    async def progress(self) -> tuple[int, Progress]:
        """With the row's sequence, for `save`."""
        stored = await self._store.last(Stream.META, "progress")
        return (stored.seq, decode(stored.data, Progress)) if stored else (0, Progress())

    async def save(self, progress: Progress, after: int) -> int:
        return await self._store.put(Stream.META, "progress", encode(progress), after=after)

    async def caught_up(self, patience_seconds: float = 3.0) -> Progress:
        """The progress once it covers all that the log holds now, or as it is when our patience ends."""
        wanted, deadline = await self._store.last_seq(Stream.LOG), time.monotonic() + patience_seconds
        while (progress := (await self.progress())[1]).seq < wanted and time.monotonic() < deadline:
            await self._bus.send(self._bus.channel("hurry"))
            await asyncio.sleep(0.01)
        return progress

    async def forget_rate(self, source: str, target: str) -> bool:
        await self.caught_up()
        while True:
            row, progress = await self.progress()
            if progress.rates.get(source, {}).pop(target, None) is None:
                return False
            try:
                await self.save(progress, row)
            except Conflict:
                continue
            return True

    async def open_rows(self, status: str = "*", agent: str = "*", session: str = "*") -> Iterator[OpenRow]:
        """The newest first."""
        keys = await self._store.counts(Stream.INDEX, OpenRow("*", "*", status, agent, session, "*").key)
        return (OpenRow(*key.split(".")[1:]) for key in sorted(keys, reverse=True))

    async def add_row(self, row: OpenRow) -> None:
        await self._store.put(Stream.INDEX, row.key, encode(Versioned()))

    async def remove_row(self, row: OpenRow) -> None:
        if stored := await self._store.last(Stream.INDEX, row.key):
            await self._store.delete(Stream.INDEX, stored.seq)

    async def page(self, number: int) -> tuple[int, Page]:
        stored = await self._store.last(Stream.INDEX, f"page.{number}")
        return (stored.seq, decode(stored.data, Page)) if stored else (0, Page())

    async def save_page(self, number: int, page: Page, after: int) -> int:
        return await self._store.put(Stream.INDEX, f"page.{number}", encode(page), after=after)
