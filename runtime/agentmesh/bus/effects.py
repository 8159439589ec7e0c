"""Performs what a stored record asks for. Every effect is safe to repeat: a crash may leave any of them undone."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain

from agentmesh.bus import sessions
from agentmesh.bus.connection import Bus, persist
from agentmesh.bus.errors import Conflict
from agentmesh.bus.formats import Envelope, News, Record, Report, encode
from agentmesh.bus.log import MAX_MESSAGE_BYTES, Position, position_of
from agentmesh.bus.streams import Stream
from agentmesh.routing.entries import Abort, Ask, Dispatch, Effect, Entry, Remember, Timer, Withdraw
from agentmesh.routing.events import Result, Started
from agentmesh.routing.inputs import VALUES_REF, needs
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin, Ref, State, Status, Step

WEBHOOK_QUEUE = "_webhook"
"""Beside the agents' queues, whose names begin with a letter."""

_NEEDED_BYTES = 256 * 1024
_CARRIED_BYTES = 2 * 1024


class Effects:
    def __init__(self, bus: Bus, clerk: str) -> None:
        self._bus = bus
        self._store = bus.store
        self._clerk = clerk

    async def perform(self, plan: Plan, seq: int, record: Record, now: Position, *, again: bool, news: bool) -> None:
        """`now` is the run's newest known position: steps that have ended by then are not sent."""
        steps: list[Step] = []
        writes: list[Awaitable[object]] = []
        for entry in record.entries:
            if isinstance(entry.event, Started) and record.state.origin.session_id:
                writes.append(
                    persist(partial(sessions.begin, self._store, record.state.origin, seq, entry.event.input))
                )
            for effect in entry.effects:
                if not isinstance(effect, Dispatch):
                    writes.append(persist(partial(self._write, plan, effect, seq, record, now, again)))
                elif effect.step.id in now.state.active:
                    steps.append(effect.step)
        # Sessions and approvals first: the next step, or a caller who hears the news, may look for them.
        await _all(writes)
        if news:
            await self._announce(now)
        await _all([persist(partial(self.dispatch, self.envelope(step, now, again=again))) for step in steps])

    def envelope(self, step: Step, now: Position, *, again: bool = False, opening: Entry | None = None) -> Envelope:
        state = now.state
        results = _fitting(needs(state.origin, step), now.results, _NEEDED_BYTES)
        if len(state.active) > 1:
            return Envelope(step.id, _only(state, step), now.seq, results, self._clerk, again=again)
        if len(now.results) > len(results):
            results |= _fitting(_answer_refs(state), now.results, _CARRIED_BYTES)
        return Envelope(step.id, state, now.seq, {} if opening else results, None, opening, again)

    async def dispatch(self, envelope: Envelope) -> None:
        """One that opens a run is not confirmed: whoever waits for the run records its start, which sends it again."""
        step, data = envelope.state.active[envelope.step], encode(envelope)
        if len(data) > MAX_MESSAGE_BYTES:
            envelope.state, envelope.clerk = _only(envelope.state, step), self._clerk
            data = encode(envelope)
        stream = Stream.WORK if step.key is None else Stream.KEYED
        write = self._store.offer if envelope.opening else self._store.put
        await write(stream, step.agent, data, once=_once(envelope.state.origin, step.id))

    async def requeue(self, envelope: Envelope) -> None:
        envelope.again = True
        await self._store.put(Stream.WORK, envelope.state.active[envelope.step].agent, encode(envelope))

    async def _write(self, plan: Plan, effect: Effect, seq: int, record: Record, now: Position, again: bool) -> None:
        origin = now.state.origin
        match effect:
            case Remember():
                result = position_of(seq, record).results[effect.result.step]
                await sessions.remember(self._store, origin, seq, effect.result.agent, result, may_be_late=again)
            case Timer():
                # Timers of one length fall due in the order that they were set.
                data, once = encode(Report(origin.run, effect.event)), _once(origin, f"{seq}-{_place(effect, record)}")
                await self._store.put(Stream.TIMERS, str(round(effect.seconds * 1000)), data, once=once)
            case Ask() if effect.step.id in now.state.active:
                await self._ask(plan, effect.step, now)
            case Withdraw():
                if stored := await self._store.last(Stream.APPROVALS, f"{origin.run}.{effect.step}"):
                    await self._store.delete(Stream.APPROVALS, stored.seq)
            case Abort():
                await self._bus.send(self._bus.channel("abort"), origin.run.encode())

    async def _ask(self, plan: Plan, step: Step, now: Position) -> None:
        origin = now.state.origin
        results = _fitting(needs(origin, step), now.results, _NEEDED_BYTES)
        key, data = (
            f"{origin.run}.{step.id}",
            encode(Envelope(step.id, _only(now.state, step), now.seq, results)),
        )
        with suppress(Conflict):
            await self._store.put(Stream.APPROVALS, key, data, after=0)
        if plan.mesh.approval_webhook:
            await self._store.put(Stream.WORK, WEBHOOK_QUEUE, data, once=_once(origin, step.id))

    async def _announce(self, now: Position) -> None:
        data = encode(News(now.seq, now.state, _fitting(_answer_refs(now.state), now.results, _NEEDED_BYTES)))
        await self._bus.send(
            self._bus.channel(f"news.{now.state.origin.run}"), data if len(data) <= MAX_MESSAGE_BYTES else b""
        )


def is_news(before: State, after: State) -> bool:
    return after.status != Status.RUNNING or after.replied != before.replied


def _once(origin: Origin, part: int | str) -> str:
    """With the time, since an idempotency key that is used again after its retention gives the same run id."""
    return f"{origin.run}-{origin.at}-{part}"


def _only(state: State, step: Step) -> State:
    return State(state.origin, active={step.id: step})


def _answer_refs(state: State) -> Iterable[Ref]:
    """What the run's answer, or a later step, is likely to need."""
    banked = (a.result for gate in state.gates.values() for r in gate.rounds.values() for a in r.arrivals.values())
    return chain((VALUES_REF,), state.reply.values(), state.result.values(), banked)


def _fitting(refs: Iterable[Ref], at_hand: Mapping[int, Result], budget_bytes: int) -> dict[int, Result]:
    chosen = {}
    for ref in refs:
        result = at_hand.get(ref.step)
        if result is not None and ref.step not in chosen and (size := result.size + 32) <= budget_bytes:
            chosen[ref.step] = result
            budget_bytes -= size
    return chosen


def _place(effect: Effect, record: Record) -> int:
    return [other for entry in record.entries for other in entry.effects].index(effect)


async def _all(actions: list[Awaitable[object]]) -> None:
    if len(actions) == 1:
        await actions[0]
    elif actions:
        await asyncio.gather(*actions)
