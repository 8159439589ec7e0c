import random
import socket

from agentmesh.local.errors import CannotStart

_PORTS = range(10_000, 32_000)
"""Below the ports that systems give to outgoing connections, one of which could take ours while a process restarts."""
_given: set[int] = set()


def free_port() -> int:
    for port in random.SystemRandom().sample(_PORTS, 1000):
        if port not in _given and is_free(port):
            _given.add(port)
            return port
    raise CannotStart("found no free port on 127.0.0.1")


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
