"""Serves an ASGI app with uvicorn, within a process that has other work too."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.lifespan.off import LifespanOff
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


@asynccontextmanager
async def serving(app: ASGIApp, host: str, port: int, grace_seconds: int = 1) -> AsyncIterator[None]:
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
