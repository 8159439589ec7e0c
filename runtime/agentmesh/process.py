"""What our long-running processes share: JSON logs, an HTTP server, and a way to stop."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, cast

import uvicorn
import uvloop
from msgspec import json
from uvicorn.lifespan.off import LifespanOff
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_LOGGED_FIELDS = ("run_id", "step", "outcome", "traceback")


class Stop:
    """SIGTERM asks for the work in progress to be finished. SIGINT asks to hurry: it is taken up again later."""

    def __init__(self) -> None:
        self.asked = asyncio.Event()
        self.hurry = asyncio.Event()

    def now(self) -> None:
        self.asked.set()
        self.hurry.set()


class _OneWritePerAnswer:
    """A transport that holds an answer's head back for its body. uvicorn writes them apart, and each wakes the peer."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(b"HTTP/1.1 200") and data.endswith(b"\r\n\r\n"):
            self._head = data
            asyncio.get_running_loop().call_soon(self._flush)
        elif self._head:
            self._transport.writelines((self._head, data))
            self._head = b""
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")


class _Http(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _OneWritePerAnswer(transport)))


class _JsonLines(logging.Formatter):
    def __init__(self, labels: dict[str, str]) -> None:
        super().__init__()
        self._labels = labels

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": record.created,
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **self._labels,
        }
        line |= {name: getattr(record, name) for name in _LOGGED_FIELDS if hasattr(record, name)}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.encode(line).decode()


def run_process(main: Callable[[Stop], Coroutine[Any, Any, None]], **labels: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines(labels))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("agentmesh").setLevel(logging.INFO)
    # A step makes many short-lived objects and few cycles: collecting less often saves a tenth of its CPU.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)

    async def until_stopped() -> None:
        stop, loop = Stop(), asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, stop.asked.set)
        loop.add_signal_handler(signal.SIGINT, stop.now)
        await main(stop)

    uvloop.run(until_stopped())


async def first_of(*work: Coroutine[Any, Any, object]) -> None:
    """Wait for one to end, and cancel the rest."""
    running = {asyncio.create_task(coroutine) for coroutine in work}
    try:
        done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        # Again and again: nats-py swallows a cancellation that reaches it in mid-flush.
        while running:
            for task in running:
                task.cancel()
            _, running = await asyncio.wait(running, timeout=0.5)


@asynccontextmanager
async def serving(app: Any, host: str, port: int, grace_seconds: int | None = 1) -> AsyncIterator[None]:
    """Serve an ASGI app. On leaving, requests in progress get the grace period to finish."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=_Http,
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=4096,
        # Longer than clients keep an idle connection, so that it is never closed under a request.
        timeout_keep_alive=130,
        timeout_graceful_shutdown=grace_seconds,
    )
    config.load()
    # Not `serve`, which takes over the signals and wakes ten times a second.
    server = uvicorn.Server(config)
    server.lifespan = LifespanOff(config)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    await server.startup([listener])
    try:
        yield
    finally:
        await server.shutdown()
