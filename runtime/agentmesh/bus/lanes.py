"""Takes an agent's keyed steps: each key's in order, different keys side by side.

Every replica reads the agent's keyed messages and keeps those whose partition it holds. A message is deleted once
its step is recorded. Whoever gains a partition reads again from the oldest message, so order never rests on the
lease: that only keeps two replicas from making the same call.
"""

import asyncio
import logging
import zlib
from collections import Counter, deque
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from agentmesh.bus.connection import Bus, persist
from agentmesh.bus.errors import Unreadable
from agentmesh.bus.formats import Envelope, decode
from agentmesh.bus.leases import Leases
from agentmesh.bus.queue import ACK_WAIT_SECONDS, Handler, Taken
from agentmesh.bus.store import Stored
from agentmesh.bus.streams import Stream
from agentmesh.bus.tail import tail
from agentmesh.tasks import Tasks

PARTITIONS = 256
_BUFFER_BYTES = 4 * 2**20
"""Beyond this, a waiting message is kept as its sequence and read again at its turn."""
_HEAVY_BYTES, _HEAVY_AT_ONCE = 8 * 1024, 256
"""Every lane has its head in hand while it waits for a slot, so only so many of those may be heavy."""
log = logging.getLogger(__name__)


class _Waiting(NamedTuple):
    seq: int
    data: bytes | None
    deliveries: int
    may_be_done: bool
    is_rationed: bool
    reading: int


@dataclass(slots=True)
class _Lane:
    partition: int
    newest: int = 0
    waiting: deque[_Waiting] = field(default_factory=deque)


class Lanes:
    def __init__(self, bus: Bus, agent: str, handle: Handler) -> None:
        self._bus = bus
        self._agent = agent
        self._handle = handle
        self._lanes: dict[str, _Lane] = {}
        self._busy: Counter[int] = Counter()
        """Calls begun, by partition. A step that only waits for a slot does not keep its partition here."""
        self._readings = 0
        self._buffered_bytes = 0
        self._rations = asyncio.Semaphore(_HEAVY_AT_ONCE)
        self._reading: set[int] = set()
        """Partitions of which this reading has passed over no message."""
        self._orphans: set[int] = set()
        self._leases = Leases(bus, agent, PARTITIONS, self._read_again, lambda partition: self._busy[partition] > 0)
        self._reader: asyncio.Task[None] | None = None
        self._work, self._readers = Tasks(), Tasks()

    async def open(self) -> None:
        await self._leases.join()

    async def finish(self) -> None:
        """Take no more, and finish the calls in progress."""
        self._leases.begin_leaving()
        await self._readers.cancel()
        await self._work.finish()

    async def close(self) -> None:
        await self._leases.leave()

    def _read_again(self, orphans: set[int]) -> None:
        if self._reader:
            self._reader.cancel()
        self._orphans |= orphans
        self._readings += 1
        self._reading = set()
        self._reader = self._readers.start(self._read())

    async def _read(self) -> None:
        older = await persist(partial(self._bus.store.last_seq, Stream.KEYED))
        self._reading = set(filter(self._leases.holds, range(PARTITIONS)))
        was_idle = False
        async with aclosing(tail(self._bus, Stream.KEYED, self._agent, 0, eager=True)) as batches:
            async for batch in batches:
                if self._reader is not asyncio.current_task():
                    return
                for stored in batch:
                    self._line_up(stored, is_old=stored.seq <= older)
                # One empty batch may only be the end of a pull, in the middle of a long backlog.
                if batch[-1].seq >= older if batch else was_idle:
                    self._orphans.clear()
                was_idle = not batch

    def _line_up(self, stored: Stored, is_old: bool) -> None:
        key, is_nested = _label_of(stored.data)
        partition = zlib.crc32(key.encode()) % PARTITIONS
        if not self._serves(partition):
            return
        lane, deliveries = self._lanes.get(key), 1
        if lane is None:
            lane = self._lanes[key] = _Lane(partition)
            self._work.start(self._work_through(key, lane))
            # A dead holder can only have been at work on a key's oldest message.
            deliveries += is_old and partition in self._orphans
        if stored.seq > lane.newest:
            data = stored.data if self._buffered_bytes < _BUFFER_BYTES else None
            self._buffered_bytes += len(data or b"")
            lane.newest = stored.seq
            # A nested call is never held back: the step that waits for it may have a ration itself.
            is_rationed = data is None and len(stored.data) > _HEAVY_BYTES and not is_nested
            lane.waiting.append(_Waiting(stored.seq, data, deliveries, is_old, is_rationed, self._readings))

    def _serves(self, partition: int) -> bool:
        if not self._leases.holds(partition):
            self._reading.discard(partition)
        return partition in self._reading

    async def _work_through(self, key: str, lane: _Lane) -> None:
        try:
            while lane.waiting and self._leases.holds(lane.partition):
                again_in = await self._try(lane.waiting[0], lane.partition)
                if again_in is None:
                    self._buffered_bytes -= len(lane.waiting.popleft().data or b"")
                else:
                    lane.waiting[0] = lane.waiting[0]._replace(may_be_done=True)
                    await asyncio.sleep(max(again_in, 0.05))
        finally:
            if lane.waiting:
                self._buffered_bytes -= sum(len(waiting.data or b"") for waiting in lane.waiting)
                self._reading.discard(lane.partition)
            del self._lanes[key]

    async def _try(self, waiting: _Waiting, partition: int) -> float | None:
        try:
            async with self._rations if waiting.is_rationed else nullcontext():
                return await self._work_on(waiting, partition) if self._leases.holds(partition) else 0
        except Exception:
            # Nothing but this lane would bring the message again.
            log.exception("a keyed step will be tried again")
            return ACK_WAIT_SECONDS

    async def _work_on(self, waiting: _Waiting, partition: int) -> float | None:
        store, data = self._bus.store, waiting.data
        if data is None:
            stored = await persist(partial(store.at, Stream.KEYED, waiting.seq))
            if stored is None:
                return None
            data = stored.data
        reading, is_claimed = self._readings, False

        def claim() -> bool:
            nonlocal is_claimed
            # After another reading has begun, the partition may have been elsewhere for a while.
            if not is_claimed and self._leases.holds(partition) and reading == self._readings:
                is_claimed = True
                self._busy[partition] += 1
            return is_claimed

        try:
            may_be_done = waiting.may_be_done or waiting.reading != reading
            again_in = await self._handle(Taken(data, waiting.deliveries, may_be_done, claim))
            if again_in is None:
                await persist(partial(store.delete, Stream.KEYED, waiting.seq))
            return again_in
        finally:
            self._busy[partition] -= is_claimed
            self._leases.note_idle()


def _label_of(data: bytes) -> tuple[str, bool]:
    """The key, and whether a step waits for it. Junk goes to the empty key's lane, where the handler disposes of it."""
    try:
        envelope = decode(data, Envelope)
        return envelope.state.active[envelope.step].key or "", bool(envelope.state.origin.callers)
    except Unreadable, KeyError:
        return "", False
