"""Follows the log, a batch at a time, and derives from it all that no step should have to wait for.

That is the list of runs, the learned rates, the metrics and retention. It also performs again the effects of records
that no queued message stands behind. Each batch ends with a compare-and-set of `Progress`; all before it is safe to
repeat, and the rates are in that very row.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import aclosing, suppress

from agentmesh.bus.broadcasts import listen
from agentmesh.bus.errors import BusUnavailable, NewerFormat, NotFound, Unreadable
from agentmesh.bus.formats import Record
from agentmesh.bus.index import PAGE_RUNS, Index, OpenRow, Progress, Summary
from agentmesh.bus.log import Position, position_of
from agentmesh.bus.store import Stored
from agentmesh.bus.streams import Stream
from agentmesh.bus.tail import BATCH, tail
from agentmesh.gateway.retention import Retention
from agentmesh.routing.learning import learn
from agentmesh.routing.rates import route_results
from agentmesh.service.runs import Runs
from agentmesh.tasks import in_groups

Observer = Callable[[Record], None]
"""Sees each record once, unless the gateway dies just then."""

_PAUSE_SECONDS, _IDLE_PAUSE_SECONDS = 0.25, 1.0
_EFFECTS_SECONDS = 10.0
_YOUNG_SECONDS, _YOUNG_RUNS = 3.0, 256
_RECORDS_BETWEEN_BREATHS = 64
log = logging.getLogger(__name__)


class Indexer:
    def __init__(self, runs: Runs, observers: Sequence[Observer]) -> None:
        self._runs = runs
        self._index = Index(runs.bus)
        self._observers = observers
        self._hurry = asyncio.Event()
        self._rows: dict[str, OpenRow] = {}

    async def open(self) -> None:
        await listen(self._runs.bus, "hurry", lambda _: self._hurry.set())

    async def follow(self) -> None:
        """Until an error, after which it can be begun again."""
        row, progress = await self._index.progress()
        await self._load_rows()
        retention = Retention(self._runs, self._index)
        async with aclosing(tail(self._runs.bus, Stream.LOG, "*", progress.seq, eager=False)) as batches:
            async for batch in batches:
                records, before = await self._open_all(batch), (progress.seq, progress.first_page, len(progress.young))
                # Retention first, and no waiting for ever: in a full store, it alone makes room for the rest.
                has_more = await retention.sweep(progress)
                await self._take(progress, records)
                progress.seq = batch[-1].seq if batch else progress.seq
                if before != (progress.seq, progress.first_page, len(progress.young)):
                    row = await self._index.save(progress, row)
                await self._observe(records)
                if len(batch) < BATCH and not has_more:
                    await self._pause(_PAUSE_SECONDS if batch else _IDLE_PAUSE_SECONDS)

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._hurry.wait()
        self._hurry.clear()

    async def _open_all(self, batch: list[Stored]) -> list[tuple[int, Record]]:
        records = []
        for stored in batch:
            try:
                records.append((stored.seq, await self._runs.journal.log.open(stored)))
            except NewerFormat:
                raise
            except (Unreadable, NotFound) as error:
                log.warning("passed over a message in the log: %s", error)
        return records

    async def _take(self, progress: Progress, records: list[tuple[int, Record]]) -> None:
        newest = {record.state.origin.run: (seq, record) for seq, record in records}
        await in_groups(
            self._perform_again(seq, record, position_of(*newest[record.state.origin.run]))
            for seq, record in records
            if record.unqueued and (record.after or newest[record.state.origin.run][1].state.ended_at is None)
        )
        await self._learn(progress, (record for _, record in records))
        moved = {record.state.origin.run: (seq, record) for seq, record in records if not record.is_feedback}
        summaries = sorted((Summary.of(seq, record.state) for seq, record in moved.values()), key=lambda s: s.seq)
        await self._list_ended(progress, [summary for summary in summaries if summary.ended_at])
        await self._list_open(progress, summaries)

    async def _perform_again(self, seq: int, record: Record, now: Position) -> None:
        try:
            async with asyncio.timeout(_EFFECTS_SECONDS):
                await self._runs.journal.perform_again(seq, record, now)
        except TimeoutError:
            raise BusUnavailable("a record's effects could not be stored") from None

    async def _learn(self, progress: Progress, records: Iterable[Record]) -> None:
        results = [result for record in records for entry in record.entries for result in route_results(entry)]
        if results:
            routing = (await self._runs.revisions.current.get()).mesh.manager.routing
            for source, target, success in results:
                rates = progress.rates.setdefault(source, {})
                rates[target] = learn(rates.get(target), success, routing)

    async def _list_ended(self, progress: Progress, ended: list[Summary]) -> None:
        while ended:
            row, page = await self._index.page(progress.last_page)
            # Those that an earlier try listed are not listed twice.
            ended = [summary for summary in ended if not page.runs or summary.seq > page.runs[-1].seq]
            room = PAGE_RUNS - len(page.runs)
            page.runs, ended = page.runs + ended[:room], ended[room:]
            if room:
                await self._index.save_page(progress.last_page, page, row)
            progress.last_page += bool(ended)

    async def _list_open(self, progress: Progress, summaries: list[Summary]) -> None:
        waiting = {summary.run: summary for summary in (*progress.young, *summaries)}.values()
        young = [
            s
            for s in waiting
            if not s.ended_at and s.run not in self._rows and s.started_at > time.time() - _YOUNG_SECONDS
        ]
        progress.young = young[-_YOUNG_RUNS:]
        still_young = {summary.run for summary in progress.young}
        await in_groups(
            self._set_row(s) for s in waiting if s.run in self._rows or not (s.ended_at or s.run in still_young)
        )

    async def _set_row(self, summary: Summary) -> None:
        old, new = self._rows.pop(summary.run, None), None if summary.ended_at else OpenRow.of(summary)
        if new:
            self._rows[summary.run] = new
        if new and new != old:
            await self._index.add_row(new)
        if old and old != new:
            await self._index.remove_row(old)

    async def _load_rows(self) -> None:
        self._rows = {}
        for row in await self._index.open_rows():
            # A crash in `_set_row` leaves two. Its batch comes again, and mends the one that is kept.
            if self._rows.setdefault(row.run, row) != row:
                await self._index.remove_row(row)

    async def _observe(self, records: list[tuple[int, Record]]) -> None:
        for count, (_, record) in enumerate(records, 1):
            for observer in self._observers:
                observer(record)
            if count % _RECORDS_BETWEEN_BREATHS == 0:
                await asyncio.sleep(0)
