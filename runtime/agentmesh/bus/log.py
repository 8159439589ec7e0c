"""Reading and appending a run's records. Each names the one before it, so a log is read from its end."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import NamedTuple

from msgspec import json

from agentmesh.bus import blobs
from agentmesh.bus.errors import NotFound
from agentmesh.bus.formats import Record, Spilled, decode, encode
from agentmesh.bus.store import Store, Stored
from agentmesh.bus.streams import Stream
from agentmesh.routing.events import Result
from agentmesh.routing.inputs import results_in
from agentmesh.routing.state import Ref, State

MAX_MESSAGE_BYTES = 900 * 1024
"""Well under the broker's 1 MiB, which counts headers too."""


class Position(NamedTuple):
    """A run as of one record."""

    seq: int
    state: State
    results: dict[int, Result]
    """Those that happen to be at hand. Any other is read from the log."""


class Log:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def append(self, record: Record) -> int:
        """Raises `Conflict` unless the record follows the run's newest."""
        run, data = record.state.origin.run, encode(record)
        if len(data) > MAX_MESSAGE_BYTES:
            data = encode(Spilled(await blobs.write(self._store, run, data)))
        return await self._store.put(Stream.LOG, run, data, after=record.after)

    async def position(self, run: str) -> Position | None:
        stored = await self._store.last(Stream.LOG, run)
        return position_of(stored.seq, await self.open(stored)) if stored else None

    async def backwards(self, run: str, until: int = 0) -> AsyncIterator[tuple[int, Record]]:
        """The run's records after the sequence `until`, newest first."""
        stored = await self._store.last(Stream.LOG, run)
        while stored and stored.seq > until:
            record = await self.open(stored)
            yield stored.seq, record
            stored = await self._store.at(Stream.LOG, record.after) if record.after > until else None

    async def read(self, run: str, after: int = 0) -> list[tuple[int, Record]]:
        """Oldest first. A run that retention has begun to remove has none."""
        records = [found async for found in self.backwards(run, after)][::-1]
        return records if records and records[0][1].after <= after else []

    async def results(self, run: str, refs: Iterable[Ref], at_hand: Mapping[int, Result]) -> dict[int, Result]:
        """The results referred to, whole, by step."""
        wanted = {ref.step: ref.after for ref in refs}
        found = {step: at_hand[step] for step in wanted if step in at_hand}
        if len(found) < len(wanted):
            places = {after for step, after in wanted.items() if step not in found}
            for results in await asyncio.gather(*(self._results_after(run, after) for after in places)):
                found |= {step: result for step, result in results.items() if step in wanted}
        for step, result in found.items():
            if result.chunks:
                found[step] = await blobs.fetch(self._store, result)
        return found

    async def open(self, stored: Stored) -> Record:
        data = stored.data
        if data.startswith(b'{"spilled"'):
            data = await blobs.read(self._store, json.decode(data, type=Spilled).chunks)
        return decode(data, Record)

    async def _results_after(self, run: str, after: int) -> dict[int, Result]:
        stored = await self._store.next(Stream.LOG, run, after)
        if stored is None:
            raise NotFound(f"run {run} is no longer kept")
        return position_of(stored.seq, await self.open(stored)).results


def position_of(seq: int, record: Record) -> Position:
    results: dict[int, Result] = {}
    for entry in record.entries:
        results |= results_in(entry.event)
    return Position(seq, record.state, results)
