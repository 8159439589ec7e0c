"""JetStream's API, as far as we use it: only what NATS 2.9 has. Keys are subjects without the stream's prefix."""

import secrets
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from msgspec import Struct, json

from agentmesh.bus.errors import BusError, BusUnavailable, Conflict, NotFound, NotProvisioned, StoreFull
from agentmesh.bus.streams import Stream, stream_name

_ERRORS: dict[int, type[BusError]] = {
    10071: Conflict,
    10037: NotFound,
    10014: NotFound,
    10043: NotFound,
    10057: NotFound,
    10059: NotProvisioned,
    10002: StoreFull,
    10023: StoreFull,
    10047: StoreFull,
    10077: StoreFull,
    10158: BusUnavailable,
    # A cluster's "wrong last sequence" while another write is in flight, which may never be stored.
    10164: BusUnavailable,
}


class Stored(NamedTuple):
    seq: int
    key: str
    data: bytes
    at: float


class _Error(Struct):
    code: int
    err_code: int = 0
    description: str = ""

    def exception(self) -> BusError:
        return _ERRORS.get(self.err_code, BusUnavailable if self.code >= 500 else BusError)(self.description)


class _Message(Struct):
    subject: str
    seq: int
    time: datetime
    data: bytes = b""


class _Reply(Struct):
    error: _Error | None = None
    seq: int = 0
    message: _Message | None = None


_decode_reply = json.Decoder(_Reply).decode


class Link(Protocol):
    """What a store needs of its connection."""

    async def request(self, subject: str, data: bytes, header: str = "") -> bytes: ...
    async def send(self, subject: str, data: bytes, *, header: str) -> None: ...


class Store:
    def __init__(self, scope: str, link: Link) -> None:
        self.scope = scope
        self.is_nats_2_9 = False
        self._link = link
        self._prefixes = {stream: f"agentmesh.{scope}.{stream}." for stream in Stream}

    def name(self, stream: Stream) -> str:
        return stream_name(self.scope, stream)

    def subject(self, stream: Stream, key: str) -> str:
        """The filter that finds the key's messages."""
        return self._prefixes[stream] + key + (".*" if stream == Stream.KEYED and key != ">" else "")

    def key(self, stream: Stream, subject: str) -> str:
        key = subject.removeprefix(self._prefixes[stream])
        return key.partition(".")[0] if stream == Stream.KEYED else key

    async def put(self, stream: Stream, key: str, data: bytes, *, after: int | None = None, once: str = "") -> int:
        """Store a message and return its sequence.

        With `after`, only if that is the key's newest sequence (0: it has none). With `once`, only if no message with
        that id was stored lately.
        """
        header = f"Nats-Msg-Id: {once}" if once else ""
        if after is not None:
            header = f"Nats-Expected-Last-Subject-Sequence: {after}"
        reply = _decode_reply(await self._link.request(self._address(stream, key), data, header))
        if reply.error:
            raise reply.error.exception()
        if not reply.seq:
            # A replicated NATS 2.10 can call a message a duplicate of one that it never stored.
            raise BusUnavailable("NATS did not store the message")
        return reply.seq

    async def offer(self, stream: Stream, key: str, data: bytes, *, once: str) -> None:
        """`put`, unconfirmed: for a message that is put again, with the same id, if nothing comes of it."""
        await self._link.send(self._address(stream, key), data, header=f"Nats-Msg-Id: {once}")

    async def last(self, stream: Stream, key: str) -> Stored | None:
        return await self._get(stream, {"last_by_subj": self.subject(stream, key)})

    async def next(self, stream: Stream, key: str, after: int = 0) -> Stored | None:
        return await self._get(stream, {"seq": after + 1, "next_by_subj": self.subject(stream, key)})

    async def at(self, stream: Stream, seq: int) -> Stored | None:
        return await self._get(stream, {"seq": seq})

    async def scan(self, stream: Stream, key: str, after: int = 0) -> AsyncIterator[Stored]:
        """The key's messages, oldest first. The key may hold wildcards."""
        while stored := await self.next(stream, key, after):
            yield stored
            after = stored.seq

    async def delete(self, stream: Stream, seq: int) -> None:
        with suppress(NotFound):
            await self.api(f"STREAM.MSG.DELETE.{self.name(stream)}", {"seq": seq, "no_erase": True})

    async def purge(self, stream: Stream, key: str, before: int = 0) -> None:
        """Remove the key's messages, or those before a sequence."""
        if not self.is_nats_2_9:
            await self.api(f"STREAM.PURGE.{self.name(stream)}", {"filter": self.subject(stream, key), "seq": before})
            return
        # There, what is purged goes on counting against the quota until the server restarts.
        async for stored in self.scan(stream, key):
            if 0 < before <= stored.seq:
                return
            await self.delete(stream, stored.seq)

    async def counts(self, stream: Stream, key: str = ">") -> dict[str, int]:
        """How many messages each matching key holds."""
        counts, offset = Counter[str](), 0
        while True:
            query = {"subjects_filter": self.subject(stream, key), "offset": offset}
            info = await self.api(f"STREAM.INFO.{self.name(stream)}", query)
            page = info["state"].get("subjects") or {}
            for subject, count in page.items():
                counts[self.key(stream, subject)] += count
            offset += len(page)
            if not page or offset >= info.get("total", 0):
                return counts

    async def state(self, stream: Stream) -> dict[str, Any]:
        return dict((await self.api(f"STREAM.INFO.{self.name(stream)}"))["state"])

    async def last_seq(self, stream: Stream) -> int:
        return int((await self.state(stream))["last_seq"])

    async def quota(self) -> tuple[int, int]:
        """The bytes used and allowed in the account's fullest tier. Both are 0 if it has no limit."""
        info = await self.api("INFO")
        tiers = [(t["storage"], t["limits"]["max_storage"]) for t in (info.get("tiers") or {"": info}).values()]
        return max((tier for tier in tiers if tier[1] > 0), key=lambda tier: tier[0] / tier[1], default=(0, 0))

    async def share_used(self) -> float:
        used, limit = await self.quota()
        return used / limit if limit else 0.0

    async def api(self, operation: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        data = await self._link.request(f"$JS.API.{operation}", json.encode(body) if body else b"")
        answer: dict[str, Any] = json.decode(data)
        if "error" in answer:
            raise json.decode(json.encode(answer["error"]), type=_Error).exception()
        return answer

    def _address(self, stream: Stream, key: str) -> str:
        if stream == Stream.KEYED:
            # NATS 2.9 can lose sight of a subject's last message once others were deleted out of order, as keyed ones
            # are. So their subjects end in one more token, which there is different for each message.
            key += f".{secrets.token_hex(8)}" if self.is_nats_2_9 else "._"
        return self._prefixes[stream] + key

    async def _get(self, stream: Stream, query: dict[str, Any]) -> Stored | None:
        # Not a direct get: a follower may answer that, with an older message than the newest.
        reply = _decode_reply(
            await self._link.request(f"$JS.API.STREAM.MSG.GET.{self.name(stream)}", json.encode(query))
        )
        if message := reply.message:
            return Stored(
                message.seq,
                self.key(stream, message.subject),
                message.data,
                message.time.timestamp(),
            )
        if reply.error and not isinstance(error := reply.error.exception(), NotFound):
            raise error
        return None
