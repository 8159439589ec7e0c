"""The streams that hold a mesh, and their names."""

from enum import StrEnum
from hashlib import blake2b
from typing import Any


class Stream(StrEnum):
    LOG = "log"
    """Each run's records, on a subject of its own. The rest is derived from this, or waits to be added to it."""
    WORK = "work"
    """Steps without a key, by agent."""
    KEYED = "keyed"
    """Steps with a key, by agent."""
    TIMERS = "timers"
    BLOBS = "blobs"
    """Large results, in chunks, by run."""
    APPROVALS = "approvals"
    SESSIONS = "sessions"
    INDEX = "index"
    META = "meta"
    """Revisions, leases, and how far the index has read."""


DUPLICATE_WINDOW_SECONDS = 120
"""How long the broker, by default, remembers the id of a message that it has stored."""

TABLES = frozenset({Stream.APPROVALS, Stream.SESSIONS, Stream.INDEX, Stream.META})
"""These keep only the newest message of each subject."""


def config(scope: str, stream: Stream, replicas: int) -> dict[str, Any]:
    return {
        "name": stream_name(scope, stream),
        "subjects": [f"agentmesh.{scope}.{stream}.>"],
        "retention": "workqueue" if stream == Stream.WORK else "limits",
        "storage": "file",
        "num_replicas": replicas,
        "max_msgs_per_subject": 1 if stream in TABLES else -1,
        # Nothing is dropped to make room, and nothing expires by itself: an open run may need it.
        "discard": "new",
        "max_age": 0,
        # Without a number, NATS 2.15 stops at 1000.
        "max_consumers": 100_000,
    }


def stream_name(scope: str, stream: Stream) -> str:
    return f"agentmesh_{scope}_{stream}"


def token(text: str) -> str:
    """Any text as one token of a subject."""
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
