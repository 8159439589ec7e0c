"""POSTs to one agent over connections that are kept open.

This is on every step's path. aiohttp and pyreqwest took three to four times its CPU for a call, which is about what
all of a step's work on the bus takes. httptools does the parsing.
"""

import asyncio
import ssl
import time
from typing import NamedTuple, cast
from urllib.parse import quote, urlsplit

import httptools

from agentmesh.calls import AgentCrashed, AgentUnavailable, CallFailed
from agentmesh.payloads import MAX_BODY_BYTES

_CONNECT_SECONDS = 5.0
_IDLE_SECONDS = 1.5
"""Shorter than any common server keeps an idle connection: one closed under a request would look like a crash."""


class Answer(NamedTuple):
    status: int
    body: bytes
    retry_after: bytes


class HttpClient:
    def __init__(self, url: str, token: str = "") -> None:
        parts = urlsplit(url)
        self._host, self._port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        target = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe="%/?&=:@!$'()*+,;")
        lines = [f"POST {target} HTTP/1.1", f"Host: {parts.netloc}", "Content-Type: application/json"]
        lines += [f"Authorization: Bearer {' '.join(token.split())}"] if token else []
        self._head = "".join(f"{line}\r\n" for line in lines).encode()
        self._idle: list[_Connection] = []

    async def post(self, body: bytes, traceparent: str | None = None) -> Answer:
        connection = self._reuse() or await self._connect()
        trace = b"traceparent: %b\r\n" % traceparent.encode() if traceparent else b""
        try:
            answer = await connection.exchange(b"%b%bContent-Length: %d\r\n\r\n" % (self._head, trace, len(body)), body)
        except BaseException:
            # Also when the call is canceled: a closed connection is how the agent hears of that.
            connection.transport.abort()
            raise
        connection.idle_since = time.monotonic()
        self._idle.append(connection)
        return answer

    async def is_listening(self) -> bool:
        try:
            (await self._connect()).transport.close()
        except AgentUnavailable:
            return False
        return True

    def close_idle(self, older_than_seconds: float = _IDLE_SECONDS) -> None:
        while self._idle and time.monotonic() - self._idle[0].idle_since >= older_than_seconds:
            self._idle.pop(0).transport.close()

    def _reuse(self) -> _Connection | None:
        self.close_idle()
        while self._idle:
            if not (connection := self._idle.pop()).transport.is_closing():
                return connection
        return None

    async def _connect(self) -> _Connection:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                loop = asyncio.get_running_loop()
                return (await loop.create_connection(_Connection, self._host, self._port, ssl=self._tls))[1]
        except OSError as error:
            raise AgentUnavailable(f"cannot connect to {self._host}:{self._port}: {error or 'no answer'}") from None


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.idle_since = 0.0
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[Answer] | None = None
        self.on_message_begin()

    def exchange(self, head: bytes, body: bytes) -> asyncio.Future[Answer]:
        self._answer = asyncio.get_running_loop().create_future()
        self.transport.writelines((head, body))
        return self._answer

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._size += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(CallFailed(f"its answer is not HTTP ({error})"))
        if self._size > MAX_BODY_BYTES:
            self._fail(CallFailed("its answer is over the limit of 32 MiB; hand on a reference to the data instead"))

    def connection_lost(self, exc: Exception | None) -> None:
        if self._ends_at_close and exc is None:
            self.on_message_complete()
        self._fail(AgentCrashed("the connection broke before it had answered"))

    def on_message_begin(self) -> None:
        self._size, self._parts, self._headers, self._ends_at_close = 0, list[bytes](), dict[bytes, bytes](), False

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self._ends_at_close = b"content-length" not in self._headers and b"transfer-encoding" not in self._headers

    def on_body(self, part: bytes) -> None:
        self._parts.append(part)

    def on_message_complete(self) -> None:
        status, self._ends_at_close = self._parser.get_status_code(), False
        if status < 200:
            return
        if self._answer and not self._answer.done():
            self._answer.set_result(Answer(status, b"".join(self._parts), self._headers.get(b"retry-after", b"")))
        self._answer, self._parts = None, []
        if not self._parser.should_keep_alive():
            self.transport.close()

    def _fail(self, error: CallFailed) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_exception(error)
        self.transport.abort()
