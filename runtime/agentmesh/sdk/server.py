"""Serves a Python handler to its sidecar. An async handler is canceled when the sidecar hangs up.

This is on every step's path, and has one client and one request. So it stands on httptools alone: by way of uvicorn
and ASGI, a call took twice the CPU.
"""

import asyncio
import logging
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any, cast

import httptools
from msgspec import Struct, json

from agentmesh.protocols.tracing.context import step_traceparent
from agentmesh.sdk.current import current_context
from agentmesh.sdk.errors import UnreadablePayload
from agentmesh.sdk.handlers import Handler
from agentmesh.tasks import Tasks

_HEADS = {
    status.value: f"HTTP/1.1 {status} {status.phrase}\r\nContent-Type: application/json\r\n".encode()
    for status in HTTPStatus
}
log = logging.getLogger(__name__)


@asynccontextmanager
async def serving_handler(handler: Handler, host: str, port: int) -> AsyncIterator[None]:
    """On leaving, the calls in progress are finished."""
    connections, calls = set[_Connection](), Tasks()
    server = await asyncio.get_running_loop().create_server(
        lambda: _Connection(handler, connections, calls), host, port, backlog=4096
    )
    try:
        yield
    finally:
        server.close()
        while connections:
            for connection in list(connections):
                connection.close_when_idle()
            await asyncio.sleep(0.02)
        await calls.finish()


class _Connection(asyncio.Protocol):
    def __init__(self, handler: Handler, connections: set[_Connection], calls: Tasks) -> None:
        self._handler, self._connections, self._calls = handler, connections, calls
        self._parser = httptools.HttpRequestParser(self)
        self._parts: list[bytes] = []
        self._traceparent: str | None = None
        self._call: asyncio.Task[None] | None = None
        self._is_kept_open = True

    def close_when_idle(self) -> None:
        self._is_kept_open = False
        if not (self._call or self._parts):
            self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        if self._call:
            self._call.cancel()

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            self._is_kept_open = False
            self._send(400, _error("send plain HTTP/1.1, one request at a time"))

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"traceparent":
            self._traceparent = value.decode("latin-1")

    def on_body(self, part: bytes) -> None:
        self._parts.append(part)

    def on_message_complete(self) -> None:
        if self._call:
            raise httptools.HttpParserError("the last request is still unanswered")
        self._is_kept_open &= self._parser.should_keep_alive()
        self._call = self._calls.start(self._answer(b"".join(self._parts), self._traceparent))
        self._parts, self._traceparent = [], None

    async def _answer(self, request: bytes, traceparent: str | None) -> None:
        step_traceparent.set(traceparent)
        answer = 500, b'{"error": "the handler raised an error that cannot be shown"}'
        try:
            answer = await _call(self._handler, request, self._transport.is_closing)
        finally:
            self._call = None
            self._send(*answer)

    def _send(self, status: int, body: bytes) -> None:
        if self._transport.is_closing():
            return
        closing = b"" if self._is_kept_open else b"Connection: close\r\n"
        self._transport.writelines((b"%b%bContent-Length: %d\r\n\r\n" % (_HEADS[status], closing, len(body)), body))
        if closing:
            self._transport.close()


class _Request(Struct):
    input: Any
    context: dict[str, Any]


_read_request = json.Decoder(_Request).decode


async def _call(handler: Handler, body: bytes, has_hung_up: Callable[[], bool]) -> tuple[int, bytes]:
    try:
        request = _read_request(body)
    except ValueError, RecursionError:
        return 400, _error('the body must be {"input": ..., "context": {...}}')
    context = request.context
    current_context.set(context)
    try:
        output = await handler(request.input, context)
    except UnreadablePayload as error:
        return 415, _error(str(error))
    except BaseException as error:
        # Even `sys.exit`, or a cancellation from within the handler, fails this call alone.
        if isinstance(error, asyncio.CancelledError) and has_hung_up():
            raise
        # Not its message, which may quote the payload: that goes to the run alone.
        where = {"run_id": context.get("run_id"), "traceback": "".join(traceback.format_tb(error.__traceback__))}
        log.error("the handler raised %s", type(error).__name__, extra=where)
        return 500, _error(f"{type(error).__name__}: {error}")
    try:
        return 200, json.encode({} if output is None else output)
    except (TypeError, ValueError, RecursionError) as error:
        return 422, _error(f"the handler's output is not JSON: {error}")


def _error(message: str) -> bytes:
    return json.encode({"error": message[:2000].encode(errors="replace").decode()})
