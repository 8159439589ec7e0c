"""One process's connection to the broker: requests, broadcasts, and whether anything may have been missed."""

import asyncio
import contextlib
import itertools
import logging
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from agentmesh.bus.client import DirectClient
from agentmesh.bus.errors import BusError, BusUnavailable
from agentmesh.bus.store import Store
from agentmesh.settings import BusSettings

REQUEST_TIMEOUT_SECONDS = 4.0
CONNECT_TIMEOUT_SECONDS = 10.0
_HEADER_FRAME_BYTES = 14

log = logging.getLogger(__name__)


class Bus:
    def __init__(self, settings: BusSettings) -> None:
        self.mesh = settings.mesh
        self.store = Store(settings.scope or settings.mesh, self)
        self.connected_at = float("inf")
        """Since when no broadcast can have been missed."""
        self.on_reconnect: list[Callable[[], object]] = []
        self.closed = asyncio.Event()
        """The broker has sent us away for good. The process should end, so that it is started afresh."""
        self._client = DirectClient()
        self._replies: dict[str, asyncio.Future[Msg]] = {}
        self._inbox = self._client.new_inbox()
        self._numbers = itertools.count()
        self._last_error = "no answer"

    @classmethod
    async def connect(cls, settings: BusSettings, patience_seconds: float | None = CONNECT_TIMEOUT_SECONDS) -> Self:
        bus = cls(settings)
        try:
            async with asyncio.timeout(patience_seconds):
                await bus._client.connect(**_options(settings), **bus._callbacks())
        except (TimeoutError, OSError, nats.errors.Error) as error:
            await bus.close()
            raise BusUnavailable(f"cannot connect to NATS: {str(error) or bus._last_error}") from None
        await bus.subscribe(f"{bus._inbox}.*", bus._take_reply)
        bus._note_connected()
        return bus

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected

    def channel(self, name: str) -> str:
        """A subject whose messages are not stored."""
        return f"agentmesh.{self.store.scope}.live.{name}"

    def new_inbox(self) -> str:
        return self._client.new_inbox()

    async def subscribe(self, subject: str, take: Callable[[Msg], Awaitable[None]]) -> Subscription:
        return await self._client.subscribe(subject, cb=take)

    async def unsubscribe(self, subscription: Subscription, *, drain: bool = False) -> None:
        """With `drain`, what is already on its way is still taken."""
        with contextlib.suppress(nats.errors.Error, TimeoutError):
            if drain and self.is_connected:
                await asyncio.wait_for(subscription.drain(), REQUEST_TIMEOUT_SECONDS)  # type: ignore[no-untyped-call]
            else:
                await subscription.unsubscribe()

    async def send(self, subject: str, data: bytes = b"", reply: str = "", header: str = "") -> None:
        """Unconfirmed, so only for what is repeated or can be done without."""
        if self._client.is_connected and self._fits(data, header):
            self._client.post(subject, data, reply, header)

    async def request(
        self, subject: str, data: bytes, header: str = "", timeout: float = REQUEST_TIMEOUT_SECONDS
    ) -> bytes:
        # The client's own `request` costs twice the CPU, and waits out its timeout after a disconnection.
        if not self._client.is_connected:
            raise BusUnavailable("not connected to NATS")
        if not self._fits(data, header):
            raise BusError("the NATS server's max_payload is below the 1 MiB that agentmesh needs")
        loop = asyncio.get_running_loop()
        reply = f"{self._inbox}.{next(self._numbers)}"
        answer = self._replies[reply] = loop.create_future()
        timer = loop.call_later(timeout, _give_up, answer, "NATS did not answer in time")
        self._client.post(subject, data, reply, header)
        try:
            message: Msg = await answer
        finally:
            timer.cancel()
            del self._replies[reply]
        if message.headers and not message.data:
            raise BusUnavailable("nothing on NATS answers for this mesh")
        return message.data

    async def close(self) -> None:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self._client.close(), REQUEST_TIMEOUT_SECONDS)

    def _fits(self, data: bytes, header: str) -> bool:
        """The broker hangs up on a client that sends more."""
        return len(data) + len(header) + _HEADER_FRAME_BYTES <= self._client.max_payload

    def _note_connected(self) -> None:
        self.connected_at, self._last_error = time.time(), "no answer"
        version = self._client.connected_server_version
        self.store.is_nats_2_9 = (version.major, version.minor) < (2, 10)

    async def _take_reply(self, message: Msg) -> None:
        answer = self._replies.get(message.subject)
        if answer is not None and not answer.done():
            answer.set_result(message)

    def _callbacks(self) -> dict[str, Any]:
        async def error(error: Exception) -> None:
            if (text := str(error) or type(error).__name__) != self._last_error:
                log.warning("NATS: %s", text)
            self._last_error = text

        async def disconnected() -> None:
            self.connected_at = float("inf")
            for answer in self._replies.values():
                _give_up(answer, "the connection to NATS broke")

        async def reconnected() -> None:
            self._note_connected()
            for callback in self.on_reconnect:
                callback()

        async def closed() -> None:
            self.closed.set()

        return {"error_cb": error, "disconnected_cb": disconnected, "reconnected_cb": reconnected, "closed_cb": closed}


async def persist[T](action: Callable[[], Awaitable[T]]) -> T:
    """Try until the broker answers: work that was accepted is never given up. The action must be safe to repeat."""
    pause = 0.02
    while True:
        try:
            return await action()
        except BusUnavailable:
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.5)


def _give_up(answer: asyncio.Future[Msg], why: str) -> None:
    if not answer.done():
        answer.set_exception(BusUnavailable(why))


def _options(settings: BusSettings) -> dict[str, Any]:
    tls = None
    if settings.nats_ca or settings.nats_cert:
        tls = ssl.create_default_context(cafile=settings.nats_ca or None)
        if settings.nats_cert:
            tls.load_cert_chain(settings.nats_cert, settings.nats_key or None)
    servers = settings.nats_url.split(",")
    first = urlsplit(servers[0])
    return {
        "servers": servers,
        # nats-py would send them as the URL spells them, still percent-encoded.
        "user": unquote(first.username or "") if first.password else None,
        "password": unquote(first.password) if first.password else None,
        "user_credentials": settings.nats_creds or None,
        "tls": tls,
        "max_reconnect_attempts": -1,
        "reconnect_time_wait": 0.25,
        # A link that has gone silent is given up within 6 s.
        "ping_interval": 2,
        "max_outstanding_pings": 2,
    }
