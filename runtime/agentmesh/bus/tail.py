"""Follows a stream in order, with no acknowledgements. Whatever goes wrong, it goes on after the last message seen."""

import asyncio
import itertools
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from nats.aio.msg import Msg

from agentmesh.bus.connection import Bus
from agentmesh.bus.errors import BusUnavailable, NotFound
from agentmesh.bus.queue import ack_numbers
from agentmesh.bus.store import Stored
from agentmesh.bus.streams import Stream

BATCH = 1024
_PULL = b'{"batch":%d,"max_bytes":%d,%%b}' % (BATCH, 8 * 2**20)
_WAIT, _NO_WAIT = _PULL % b'"expires":2000000000', _PULL % b'"no_wait":true'
_SILENCE_SECONDS = 3.0


async def tail(bus: Bus, stream: Stream, key: str, after: int, *, eager: bool) -> AsyncGenerator[list[Stored]]:
    """Eager, it yields messages as they come. Otherwise each batch is what is there when it is asked for, or empty."""
    while True:
        with suppress(BusUnavailable, NotFound, TimeoutError):
            async with aclosing(_follow(bus, stream, key, after, eager)) as batches:
                async for batch in batches:
                    yield batch
                    after = batch[-1].seq if batch else after
        await asyncio.sleep(0.2)


async def _follow(bus: Bus, stream: Stream, key: str, after: int, eager: bool) -> AsyncGenerator[list[Stored]]:
    name = bus.store.name(stream)
    config = {
        "filter_subject": bus.store.subject(stream, key),
        "deliver_policy": "by_start_sequence",
        "opt_start_seq": after + 1,
        "ack_policy": "none",
        "mem_storage": True,
        "num_replicas": 1,
        "inactive_threshold": 15 * 10**9,
    }
    consumer = (await bus.store.api(f"CONSUMER.CREATE.{name}", {"stream_name": name, "config": config}))["name"]
    inbox, arrived = bus.new_inbox(), asyncio.Queue[Msg]()
    subscription = await bus.subscribe(f"{inbox}.*", arrived.put)
    seen = 0
    try:
        for reply in (f"{inbox}.{number}" for number in itertools.count()):
            await bus.send(f"$JS.API.CONSUMER.MSG.NEXT.{name}.{consumer}", _WAIT if eager else _NO_WAIT, reply)
            batch: list[Stored] = []
            for _ in range(BATCH):
                message = await _next(arrived, reply)
                if not message.reply:
                    if _is_trouble(message):
                        return
                    break
                numbers, seen = ack_numbers(message.reply), seen + 1
                if numbers.consumer_seq != seen:
                    return  # One was lost on the way.
                batch.append(
                    Stored(
                        numbers.stream_seq,
                        bus.store.key(stream, message.subject),
                        message.data,
                        numbers.nanoseconds / 1e9,
                    )
                )
                if eager and arrived.empty():
                    yield batch
                    batch = []
            yield batch
    finally:
        await bus.unsubscribe(subscription)
        await bus.send(f"$JS.API.CONSUMER.DELETE.{name}.{consumer}", reply=inbox)


async def _next(arrived: asyncio.Queue[Msg], pull: str) -> Msg:
    """A full pull may or may not be followed by a status. Taken for the next pull's, it would leave that one unread."""
    while True:
        if arrived.empty():
            async with asyncio.timeout(_SILENCE_SECONDS):
                message = await arrived.get()
        else:
            message = arrived.get_nowait()
        if message.reply or message.subject == pull:
            return message


def _is_trouble(status: Msg) -> bool:
    """Anything but the end of a pull: no messages, its time up, or its bytes used."""
    headers = status.headers or {}
    description = headers.get("Description", "")
    return (
        headers.get("Status") not in ("404", "408") and "MaxBytes" not in description and "Completed" not in description
    )
