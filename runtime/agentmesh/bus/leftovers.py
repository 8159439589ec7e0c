"""Messages that were acknowledged and yet are still queued. A NATS 2.9 that is killed can leave them behind."""

import time
from contextlib import suppress

from agentmesh.bus.errors import NewerFormat, NotFound, Unreadable
from agentmesh.bus.formats import Envelope, decode
from agentmesh.bus.journal import Journal
from agentmesh.bus.queue import ACK_WAIT_SECONDS
from agentmesh.bus.store import Store, Stored
from agentmesh.bus.streams import Stream


async def clear_leftover(store: Store, journal: Journal, head: Stored) -> bool:
    """Whether the head of a work queue was one. Nobody would take it again, and it would count as queued for ever."""
    if time.time() - head.at > ACK_WAIT_SECONDS:
        with suppress(NotFound, NewerFormat, Unreadable):
            consumer = await store.api(f"CONSUMER.INFO.{store.name(Stream.WORK)}.{head.key}")
            if head.seq <= consumer["ack_floor"]["stream_seq"]:
                await _remove(store, journal, head)
                return True
    return False


async def _remove(store: Store, journal: Journal, head: Stored) -> None:
    envelope = decode(head.data, Envelope)
    position = await journal.log.position(envelope.state.origin.run)
    if position and envelope.step in position.state.active:
        await journal.effects.requeue(envelope)
    await store.delete(Stream.WORK, head.seq)
