"""Ports on loopback: finding free ones, and asking what listens."""

import asyncio
import random
import socket
from contextlib import closing

from agentmesh.local.errors import CannotStart

_PORTS = range(10_000, 32_000)
"""Below the ports that systems give to outgoing connections, one of which could take ours while a process restarts."""
_ANSWER_SECONDS = 10.0
_MOST_RESERVED = 128
_given: set[int] = set()
_reserved: list[socket.socket] = []


def free_port() -> int:
    for port in random.SystemRandom().sample(_PORTS, 1000):
        if port not in _given and _reserve(port) and is_free(port):
            _given.add(port)
            return port
    raise CannotStart("found no free port on 127.0.0.1")


def _reserve(port: int) -> bool:
    """Holds the UDP port of that number, so that no other mesh on this machine picks it before we listen there."""
    marker = socket.socket(type=socket.SOCK_DGRAM)
    try:
        marker.bind(("127.0.0.1", port))
    except OSError:
        marker.close()
        return False
    _reserved.append(marker)
    if len(_reserved) > _MOST_RESERVED:
        _reserved.pop(0).close()
    return True


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


async def is_listening(port: int) -> bool:
    try:
        (await asyncio.open_connection("127.0.0.1", port))[1].close()
    except OSError:
        return False
    return True


async def is_ready(port: int) -> bool:
    return await http_status(port, "/readyz") == 200


async def http_status(port: int, path: str) -> int | None:
    """None if nothing answers."""
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            with closing(writer):
                writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
                return int((await reader.readline()).split()[1])
    except OSError, IndexError, ValueError:
        return None
