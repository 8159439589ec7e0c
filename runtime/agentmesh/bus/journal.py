"""The loop that moves a run on: advance, append with compare-and-set, then perform the effects.

Whoever brings an event keeps its message unacknowledged until `submit` returns, so a crash anywhere in the loop is
followed by `repair` or by the same event again:

1. Before the append, nothing has happened.
2. After it, the step is found recorded and its effects are performed again.
3. After the effects, the same, and each of them finds itself done.

Steps that run side by side would all race for the same sequence. So they report to a *clerk*, the process that
dispatched them, which takes their events in turn and batches them. That only saves work: without an answer from the
clerk, a step's own process appends, and the compare-and-set decides.
"""

import asyncio
import secrets
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from nats.aio.msg import Msg

from agentmesh.bus.connection import Bus, persist
from agentmesh.bus.effects import Effects, is_news
from agentmesh.bus.errors import BusError, BusUnavailable, Conflict
from agentmesh.bus.formats import Envelope, Record, Report, decode, encode
from agentmesh.bus.log import Log, Position, position_of
from agentmesh.bus.revisions import Revisions
from agentmesh.routing.advance import advance
from agentmesh.routing.entries import Entry, StepEnded
from agentmesh.routing.events import Event, Failed, Finished, Started
from agentmesh.routing.inputs import results_in
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin, State
from agentmesh.tasks import Tasks

_CLERK_TIMEOUT_SECONDS = 2.0
_BATCH_BYTES = 384 * 1024
_REMEMBERED_RUNS = 512
_REMEMBERED_RESULT_BYTES = 4096
_REMEMBERED_RESULTS = 256


class Base(NamedTuple):
    """What is known of a run without reading its log."""

    position: Position
    opening: Entry | None = None
    """Its start, already applied to the position, if that is not in the log."""


@dataclass
class _Turn:
    event: Event
    unqueued: bool
    done: asyncio.Future[Position | None] = field(default_factory=asyncio.Future)


class Journal:
    def __init__(self, bus: Bus, revisions: Revisions) -> None:
        self.log = Log(bus.store)
        self._bus = bus
        self._revisions = revisions
        self._clerk = secrets.token_hex(6)
        self.effects = Effects(bus, self._clerk)
        self._turns: dict[str, list[_Turn]] = {}
        self._clerking: OrderedDict[str, Position] = OrderedDict()
        self._tasks = Tasks()

    async def open(self) -> None:
        self._reports = await self._bus.subscribe(self._bus.channel(f"clerk.{self._clerk}"), self._take_report)

    async def close(self) -> None:
        await self._bus.unsubscribe(self._reports, drain=True)
        await self._tasks.finish(_CLERK_TIMEOUT_SECONDS)

    async def start(self, plan: Plan, base: Base) -> Position | None:
        """Record a run's start. None if the run is in the log already."""
        assert base.opening
        record = Record(0, [base.opening], base.position.state, unqueued=True)
        try:
            position = base.position._replace(seq=await persist(partial(self.log.append, record)))
        except Conflict:
            return None
        await self.effects.perform(plan, position.seq, record, position, again=False, news=False)
        return position

    async def submit(
        self, run: str, event: Event, base: Base | None = None, *, unqueued: bool = False
    ) -> Position | None:
        """Record the event and perform its effects. None if it came too late, or there is no such run."""
        turn = _Turn(event, unqueued)
        if run in self._turns:
            self._turns[run].append(turn)
        else:
            self._turns[run] = [turn]
            self._tasks.start(self._take_turns(run, base))
        return await turn.done

    async def end_step(self, envelope: Envelope, event: Finished | Failed, base: Base | None) -> None:
        run = envelope.state.origin.run
        if envelope.clerk and envelope.clerk != self._clerk:
            with suppress(BusUnavailable):
                report, channel = encode(Report(run, event)), self._bus.channel(f"clerk.{envelope.clerk}")
                if await self._bus.request(channel, report, timeout=_CLERK_TIMEOUT_SECONDS) == b"recorded":
                    return
        if await self.submit(run, event, base) is None:
            await self.repair(run, envelope.step, envelope.seq)

    async def repair(self, run: str, step: int, after: int) -> None:
        """The step is recorded, but whoever recorded it may have died before its effects were done."""
        records = await persist(partial(self.log.read, run, after))
        for seq, record in records:
            if any(
                isinstance(note, StepEnded) and note.step == step for entry in record.entries for note in entry.notes
            ):
                await self.perform_again(seq, record, position_of(*records[-1]))

    async def perform_again(self, seq: int, record: Record, now: Position) -> None:
        plan = await persist(partial(self._revisions.get, now.state.origin.revision))
        await self.effects.perform(plan, seq, record, now, again=True, news=True)

    async def _take_turns(self, run: str, base: Base | None) -> None:
        turns = self._turns[run]
        if (known := self._clerking.pop(run, None)) and (base is None or known.seq >= base.position.seq):
            base = Base(known)
        try:
            while turns:
                batch = _batch(turns)
                position, recorded = await self._record(run, batch, base)
                base = Base(position) if position else None
                for turn in batch:
                    if not turn.done.done():
                        turn.done.set_result(position if any(turn.event is event for event in recorded) else None)
                del turns[: len(batch)]
            if base and _expects_reports(base.position):
                self._remember(run, base.position)
        except Exception as error:
            for turn in turns:
                if not turn.done.done():
                    turn.done.set_exception(error)
        finally:
            del self._turns[run]

    async def _record(self, run: str, batch: list[_Turn], base: Base | None) -> tuple[Position | None, list[Event]]:
        """Returns the run's position afterwards, and those of the events that are now in its log."""
        events, recorded = [turn.event for turn in batch], list[Event]()
        is_newest, unsure_since = False, None
        # An opening stands while the log shows nothing: its envelope may be all that there is of the run.
        unlogged = base if base and base.opening else None
        while True:
            if base is None:
                base, is_newest = await self._newest(run) or unlogged, True
                if base is None:
                    return None, recorded
            if unsure_since is not None and (found := await self._find(run, events, unsure_since)):
                events = [event for event in events if not any(event is other for other in found)]
                recorded, base = recorded + found, None
                continue
            plan = await persist(partial(self._revisions.get, base.position.state.origin.revision))
            record, applied = _advance_all(plan, base, events, any(turn.unqueued for turn in batch))
            if len(applied) < len(events) and not is_newest:
                base = None  # Only the newest state can say that an event is too late.
                continue
            if not applied:
                return base.position, recorded
            try:
                seq = await self.log.append(record)
            except Conflict:
                base = None
            except BusUnavailable:
                # It may have been stored all the same. If it was not, the same base is tried again.
                unsure_since, is_newest = record.after if unsure_since is None else unsure_since, False
                await asyncio.sleep(0.05)
            else:
                position = Position(seq, record.state, base.position.results | position_of(seq, record).results)
                news = is_news(base.position.state, record.state)
                await self.effects.perform(plan, seq, record, position, again=False, news=news)
                return position, recorded + applied

    async def _newest(self, run: str) -> Base | None:
        position = await persist(partial(self.log.position, run))
        return Base(position) if position else None

    async def _find(self, run: str, events: list[Event], after: int) -> list[Event]:
        """Those of the events that a write with no answer did store. Their effects are performed here."""
        records = await persist(partial(self.log.read, run, after))
        found: list[Event] = []
        for seq, record in records:
            if ours := [event for event in events if any(_is_same(event, entry.event) for entry in record.entries)]:
                await self.perform_again(seq, record, position_of(*records[-1]))
                found += ours
        return found

    def _remember(self, run: str, position: Position) -> None:
        small = [(step, result) for step, result in position.results.items() if result.size <= _REMEMBERED_RESULT_BYTES]
        self._clerking[run] = position._replace(results=dict(small[-_REMEMBERED_RESULTS:]))
        if len(self._clerking) > _REMEMBERED_RUNS:
            self._clerking.popitem(last=False)

    async def _take_report(self, message: Msg) -> None:
        if message.reply:
            self._tasks.start(self._answer_report(message))

    async def _answer_report(self, message: Msg) -> None:
        try:
            report = decode(message.data, Report)
            recorded = await self.submit(report.run, report.event) is not None
        except BusError:
            recorded = False
        await self._bus.send(message.reply, b"recorded" if recorded else b"not recorded")


def opened(plan: Plan, origin: Origin, started: Started) -> Base:
    """A run that has started, but is not in the log."""
    advanced = advance(plan, State(origin), started)
    assert advanced
    return Base(Position(0, advanced[0], results_in(started)), advanced[1])


def base_of(envelope: Envelope) -> Base | None:
    """The run as its envelope has it, if that is whole."""
    if envelope.clerk:
        return None
    results = results_in(envelope.opening.event) if envelope.opening else envelope.results
    return Base(Position(envelope.seq, envelope.state, results), envelope.opening)


def _advance_all(plan: Plan, base: Base, events: list[Event], unqueued: bool) -> tuple[Record, list[Event]]:
    seq, state, _ = base.position
    entries, applied = [base.opening] if base.opening else [], []
    for event in events:
        if advanced := advance(plan, state, event, seq):
            state = advanced[0]
            entries.append(advanced[1])
            applied.append(event)
    return Record(seq, entries, state, unqueued), applied


def _batch(turns: list[_Turn]) -> list[_Turn]:
    size = 0
    for count, turn in enumerate(turns):
        size += 1024 + (turn.event.result.size if isinstance(turn.event, Finished) else 0)
        if size > _BATCH_BYTES and count:
            return turns[:count]
    return turns[:]


def _expects_reports(position: Position) -> bool:
    """A lone newest step took the whole state with it, and appends by itself."""
    state = position.state
    return bool(state.active) and (
        len(state.active) > 1 or state.steps not in state.active or any(g.rounds for g in state.gates.values())
    )


def _is_same(ours: Event, stored: Event) -> bool:
    return type(ours) is type(stored) and ours.at == stored.at and encode(ours) == encode(stored)
