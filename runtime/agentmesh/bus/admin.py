"""Setting a mesh up on a broker, and winding it down. The operator and `agentmesh up` do this; pods never do."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from agentmesh.bus import streams
from agentmesh.bus.connection import Bus
from agentmesh.bus.effects import WEBHOOK_QUEUE
from agentmesh.bus.errors import NotProvisioned
from agentmesh.bus.index import Index
from agentmesh.bus.queue import ACK_WAIT_SECONDS
from agentmesh.bus.revisions import Revisions
from agentmesh.bus.store import Store
from agentmesh.bus.streams import Stream
from agentmesh.spec.mesh import Mesh

_UNINDEXED_SECONDS = 10
"""How long after its replacement a revision may still get a run that the log does not show."""


async def provision(bus: Bus, mesh: Mesh, replicas: int = 1) -> None:
    """Make the streams and queues that are missing. It writes nothing if all is as it should be."""
    store = bus.store
    await asyncio.gather(*(_ensure_stream(store, streams.config(store.scope, stream, replicas)) for stream in Stream))
    work = store.name(Stream.WORK)
    for name in sorted({WEBHOOK_QUEUE, *_queues_of(mesh)} - await _consumers(store, work)):
        config = {
            "durable_name": name,
            "filter_subject": store.subject(Stream.WORK, name),
            "ack_policy": "explicit",
            "ack_wait": ACK_WAIT_SECONDS * 10**9,
            "max_ack_pending": -1,
            "max_waiting": 16_384,
        }
        await store.api(f"CONSUMER.DURABLE.CREATE.{work}.{name}", {"stream_name": work, "config": config})


async def retire(bus: Bus, retention_seconds: float) -> None:
    """Have the broker delete a removed mesh's data when its retention is over, unless it is provisioned again.

    The broker ages each message by itself. So the limit is the oldest message's age plus the retention: nothing goes
    before that time, and a mesh that comes back finds all of its runs whole.
    """
    store = bus.store
    with suppress(NotProvisioned):
        for stream in Stream:
            config = (await store.api(f"STREAM.INFO.{store.name(stream)}"))["config"]
            if not config["max_age"] and (oldest := await store.next(stream, ">")):
                max_age = int((time.time() - oldest.at + retention_seconds) * 1e9)
                window = min(config["duplicate_window"], max_age)
                await store.api(
                    f"STREAM.UPDATE.{config['name']}", config | {"max_age": max_age, "duplicate_window": window}
                )


async def revisions_in_use(bus: Bus) -> list[Mesh]:
    """Every revision that an open run is pinned to, or may be."""
    index, revisions = Index(bus), Revisions(bus)
    _, progress = await index.progress()
    in_use = {summary.revision for summary in progress.young} | {row.revision for row in await index.open_rows()}
    unread = await bus.store.next(Stream.LOG, "*", progress.seq)
    indexed_until = unread.at if unread else time.time()
    if pointer := await revisions.pointer():
        in_use |= {revision for revision, at in pointer.retired.items() if at + _UNINDEXED_SECONDS > indexed_until}
    return [(await revisions.get(revision)).mesh for revision in sorted(in_use)]


async def agents_in_use(bus: Bus) -> set[str]:
    """Those whose replicas may still get work."""
    queued = {name for stream in (Stream.WORK, Stream.KEYED) for name in await bus.store.counts(stream)}
    return (queued - {WEBHOOK_QUEUE}).union(*map(_queues_of, await revisions_in_use(bus)))


def _queues_of(mesh: Mesh) -> set[str]:
    """A person has none."""
    return {name for name, agent in mesh.agents.items() if not agent.agent_type}


async def _ensure_stream(store: Store, wanted: dict[str, Any]) -> None:
    try:
        actual = (await store.api(f"STREAM.INFO.{wanted['name']}"))["config"]
    except NotProvisioned:
        await store.api(f"STREAM.CREATE.{wanted['name']}", wanted)
        return
    if any(actual[setting] != wanted[setting] for setting in ("max_age", "num_replicas")):
        await store.api(f"STREAM.UPDATE.{wanted['name']}", wanted)


async def _consumers(store: Store, stream: str) -> set[str]:
    names: set[str] = set()
    while True:
        page = await store.api(f"CONSUMER.NAMES.{stream}", {"offset": len(names)})
        names.update(page["consumers"] or ())
        if len(names) >= page["total"] or not page["consumers"]:
            return names
