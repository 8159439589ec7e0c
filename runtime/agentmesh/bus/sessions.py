"""Sessions: the first input, and each agent's latest yields. A session stays whole while any of its runs is kept.

A run that names no session writes nothing here. It begins one under its own id, which is read from its log.
"""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple

from agentmesh.bus import blobs
from agentmesh.bus.errors import Conflict, NotFound
from agentmesh.bus.formats import Versioned, decode, encode
from agentmesh.bus.log import Log, position_of
from agentmesh.bus.store import Store, Stored
from agentmesh.bus.streams import Stream, token
from agentmesh.routing.entries import StepEnded
from agentmesh.routing.events import Result
from agentmesh.routing.ids import is_run_id
from agentmesh.routing.state import INPUT, Origin, Role

_INPUT, _RUNS = "_input", "_runs"
"""Beside the agents' rows, whose names begin with a letter."""


class _Row(Versioned):
    run: str
    seq: int
    """The log sequence of the record that it came from."""
    result: Result


class _Found(NamedTuple):
    row: _Row
    place: int
    """The sequence of the stored row, or 0 if there is none."""


async def begin(store: Store, origin: Origin, seq: int, first_input: Result) -> None:
    session = token(origin.session)
    await store.put(Stream.SESSIONS, f"{session}.{_RUNS}.{origin.run}", encode(Versioned()))
    with suppress(Conflict):
        await store.put(Stream.SESSIONS, f"{session}.{_INPUT}", encode(_Row(origin.run, seq, first_input)), after=0)


async def remember(store: Store, origin: Origin, seq: int, agent: str, result: Result, *, may_be_late: bool) -> None:
    key, after = f"{token(origin.session)}.{agent}", None
    if may_be_late:
        stored = await store.last(Stream.SESSIONS, key)
        if stored and decode(stored.data, _Row).seq >= seq:
            return
        after = stored.seq if stored else 0
    with suppress(Conflict):
        await store.put(Stream.SESSIONS, key, encode(_Row(origin.run, seq, _yields_of(result))), after=after)


async def read(store: Store, session_id: str) -> dict[str, Any] | None:
    """`input` and `agents`, with payloads as JSON text."""
    rows = await _rows(store, session_id)
    if not rows:
        return None
    payloads = {}
    for name, (row, _) in rows.items():
        with suppress(NotFound):
            payloads[name] = (await blobs.fetch(store, row.result)).handed_on
    return {"session_id": session_id, "input": payloads.pop(_INPUT, None), "agents": payloads}


async def leave(store: Store, session_id: str, run: str) -> None:
    """The run is about to be removed. The runs of one session must leave it one at a time."""
    session = token(session_id)
    if session_id == run and not await store.last(Stream.SESSIONS, f"{session}.{_INPUT}"):
        return
    if member := await store.last(Stream.SESSIONS, f"{session}.{_RUNS}.{run}"):
        await store.delete(Stream.SESSIONS, member.seq)
    # Before the look for other runs: what a run that begins after it writes is then not among them.
    rows = await _rows(store, session_id)
    if await _a_member(store, session) or (session_id != run and await _began_unnamed(store, session_id)):
        for name, found in rows.items():
            if found.row.run == run and (found.row.result.chunks or session_id == run):
                await _copy(store, f"{session}.{name}", found)
    else:
        await _end(store, session, rows)


async def _copy(store: Store, key: str, found: _Found) -> None:
    """Make the row stand without its run's log and chunks."""
    result = found.row.result
    if result.chunks:
        await store.purge(Stream.BLOBS, key)
        result = await blobs.stow(store, key, await blobs.fetch(store, result))
    with suppress(Conflict):
        await store.put(Stream.SESSIONS, key, encode(_Row("", found.row.seq, result)), after=found.place)


async def _end(store: Store, session: str, rows: dict[str, _Found]) -> None:
    if await store.counts(Stream.BLOBS, f"{session}.*"):
        await store.purge(Stream.BLOBS, f"{session}.*")
    # The input last: it is how a second try finds the rest.
    for name in sorted(rows, key=lambda name: name == _INPUT):
        if rows[name].place:
            await store.delete(Stream.SESSIONS, rows[name].place)
    # A run that began just now found the old input in its way.
    if (member := await _a_member(store, session)) and (first := await store.next(Stream.LOG, _name(member))):
        position = position_of(first.seq, await Log(store).open(first))
        await begin(store, position.state.origin, first.seq, position.results[INPUT])


async def _rows(store: Store, session_id: str) -> dict[str, _Found]:
    keys = await store.counts(Stream.SESSIONS, f"{token(session_id)}.*")
    stored = await asyncio.gather(*(store.last(Stream.SESSIONS, key) for key in keys))
    rows = {_name(row): _Found(decode(row.data, _Row), row.seq) for row in stored if row}
    for name, logged in (await _rows_in_log(store, session_id)).items():
        row, place = rows.get(name, (logged, 0))
        rows[name] = _Found(logged if name == _INPUT or logged.seq > row.seq else row, place)
    return rows


async def _rows_in_log(store: Store, run: str) -> dict[str, _Row]:
    rows: dict[str, _Row] = {}
    for seq, record in await Log(store).read(run) if await _began_unnamed(store, run) else ():
        produced = position_of(seq, record).results
        if INPUT in produced:
            rows[_INPUT] = _Row(run, seq, produced[INPUT])
        for note in (note for entry in record.entries for note in entry.notes):
            if isinstance(note, StepEnded) and note.role == Role.WORK and note.step in produced:
                rows[note.agent] = _Row(run, seq, _yields_of(produced[note.step]))
    return rows


async def _began_unnamed(store: Store, session_id: str) -> bool:
    position = await Log(store).position(session_id) if is_run_id(session_id) else None
    return position is not None and not position.state.origin.session_id


async def _a_member(store: Store, session: str) -> Stored | None:
    return await store.next(Stream.SESSIONS, f"{session}.{_RUNS}.*")


def _name(stored: Stored) -> str:
    return stored.key.rpartition(".")[2]


def _yields_of(result: Result) -> Result:
    return result if result.chunks else Result(result.handed_on)
