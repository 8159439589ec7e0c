"""Results too large for one message. They are stored in chunks under their run, and go when it does."""

import asyncio
import secrets
from functools import partial

from msgspec import json

from agentmesh.bus.connection import persist
from agentmesh.bus.errors import NotFound
from agentmesh.bus.store import Store
from agentmesh.bus.streams import Stream
from agentmesh.routing.events import Result

MAX_INLINE_BYTES = 128 * 1024
CHUNK_BYTES = 512 * 1024
_AT_ONCE = 4


async def stow(store: Store, owner: str, result: Result) -> Result:
    """The result, or if it is large, a note of where it now is."""
    if result.size <= MAX_INLINE_BYTES:
        return result
    return Result(chunks=await write(store, owner, json.encode(result)))


async def fetch(store: Store, result: Result) -> Result:
    return json.decode(await read(store, result.chunks), type=Result) if result.chunks else result


async def write(store: Store, owner: str, data: bytes) -> tuple[int, ...]:
    name, starts = secrets.token_hex(12), range(0, len(data), CHUNK_BYTES)

    async def put(start: int) -> int:
        return await persist(
            partial(store.put, Stream.BLOBS, owner, data[start : start + CHUNK_BYTES], once=f"{name}-{start}")
        )

    chunks: list[int] = []
    for first in range(0, len(starts), _AT_ONCE):
        chunks += await asyncio.gather(*map(put, starts[first : first + _AT_ONCE]))
    return tuple(chunks)


async def read(store: Store, chunks: tuple[int, ...]) -> bytes:
    async def get(seq: int) -> bytes:
        stored = await store.at(Stream.BLOBS, seq)
        if stored is None:
            raise NotFound("a large result is no longer stored")
        return stored.data

    parts: list[bytes] = []
    for first in range(0, len(chunks), _AT_ONCE):
        parts += await asyncio.gather(*map(get, chunks[first : first + _AT_ONCE]))
    return b"".join(parts)
