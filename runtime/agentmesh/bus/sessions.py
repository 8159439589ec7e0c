"""Sessions: the first input, and each agent's latest yields. A run that names no session writes nothing here."""

import asyncio
from contextlib import suppress
from typing import Any

from agentmesh.bus import blobs
from agentmesh.bus.errors import Conflict, NotFound
from agentmesh.bus.formats import Versioned, decode, encode
from agentmesh.bus.log import Log, position_of
from agentmesh.bus.store import Store
from agentmesh.bus.streams import Stream, token
from agentmesh.routing.entries import StepEnded
from agentmesh.routing.events import Result
from agentmesh.routing.ids import is_run_id
from agentmesh.routing.state import INPUT, Origin, Role

_INPUT, _NEWEST_RUN = "_input", "_run"
"""Beside the agents' rows, whose names begin with a letter."""


class _Row(Versioned):
    run: str
    seq: int
    result: Result = Result()


async def begin(store: Store, origin: Origin, seq: int, first_input: Result) -> None:
    session = token(origin.session)
    await store.put(Stream.SESSIONS, f"{session}.{_NEWEST_RUN}", encode(_Row(origin.run, seq)))
    if first_input.chunks:
        if await store.last(Stream.SESSIONS, f"{session}.{_INPUT}"):
            return
        # A copy, since the session may outlive the run.
        first_input = await blobs.stow(store, session, await blobs.fetch(store, first_input))
    with suppress(Conflict):
        await store.put(Stream.SESSIONS, f"{session}.{_INPUT}", encode(_Row(origin.run, seq, first_input)), after=0)


async def remember(store: Store, origin: Origin, seq: int, agent: str, result: Result, *, may_be_late: bool) -> None:
    key = f"{token(origin.session)}.{agent}"
    if may_be_late and (stored := await store.last(Stream.SESSIONS, key)) and decode(stored.data, _Row).seq >= seq:
        return
    kept = result if result.chunks else Result(result.handed_on)
    await store.put(Stream.SESSIONS, key, encode(_Row(origin.run, seq, kept)))


async def read(store: Store, session_id: str) -> dict[str, Any] | None:
    """`input` and `agents`, with payloads as JSON text."""
    results = {name: row.result for name, row in (await _rows(store, session_id)).items() if name != _NEWEST_RUN}
    if is_run_id(session_id):
        first = await _of_first_run(store, session_id)
        results = first | results | {name: first[name] for name in first.keys() & {_INPUT}}
    if not results:
        return None
    payloads = {}
    for name, result in results.items():
        with suppress(NotFound):
            payloads[name] = (await blobs.fetch(store, result)).handed_on
    return {"session_id": session_id, "input": payloads.pop(_INPUT, None), "agents": payloads}


async def forget(store: Store, session_id: str, run: str) -> None:
    """Remove what the run left, and the session itself with the last of its runs."""
    session, rows = token(session_id), await _rows(store, session_id)
    if all(row.run == run for name, row in rows.items() if name != _INPUT):
        await store.purge(Stream.BLOBS, session)
        await store.purge(Stream.SESSIONS, f"{session}.*")
        return
    for name, row in rows.items():
        stored = await store.last(Stream.SESSIONS, f"{session}.{name}") if row.run == run and name != _INPUT else None
        if stored and decode(stored.data, _Row).run == run:
            await store.delete(Stream.SESSIONS, stored.seq)


async def _rows(store: Store, session_id: str) -> dict[str, _Row]:
    keys = await store.counts(Stream.SESSIONS, f"{token(session_id)}.*")
    found = await asyncio.gather(*(store.last(Stream.SESSIONS, key) for key in keys))
    return {stored.key.partition(".")[2]: decode(stored.data, _Row) for stored in found if stored}


async def _of_first_run(store: Store, run: str) -> dict[str, Result]:
    """A session that began under a run's id has that run's log for its beginning."""
    results: dict[str, Result] = {}
    for seq, record in await Log(store).read(run):
        if record.state.origin.session_id:
            return {}
        produced = position_of(seq, record).results
        if INPUT in produced:
            results[_INPUT] = produced[INPUT]
        for note in (note for entry in record.entries for note in entry.notes):
            if isinstance(note, StepEnded) and note.role == Role.WORK and note.step in produced:
                results[note.agent] = produced[note.step]
    return results
