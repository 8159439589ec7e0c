"""The limit on answers from models and MCP servers, whose SDKs would read one of any size into memory."""

from collections.abc import AsyncIterator
from typing import Any

import httpx2

from agentmesh.payloads import MAX_BODY_BYTES, MIB


class AnswerRefused(httpx2.RequestError):
    """Of this family because both SDKs keep such an error as the `__cause__` of their own."""


def limited(client: httpx2.AsyncClient) -> httpx2.AsyncClient:
    """By a hook, because a transport of our own would turn off the proxy variables."""
    client.headers["Accept-Encoding"] = "identity"
    client.event_hooks["response"].append(_limit)
    return client


async def _limit(response: httpx2.Response) -> None:
    if response.headers.get("content-encoding", "").lower() not in ("", "identity"):  # It could unpack to any size.
        raise AnswerRefused("is compressed, though it was asked not to be; turn that off in the server or its proxy")
    response.stream = _Counted(response.stream)


class _Counted(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        room = MAX_BODY_BYTES
        async for chunk in self._stream:
            if (room := room - len(chunk)) < 0:
                raise AnswerRefused(f"is over the limit of {MAX_BODY_BYTES // MIB} MiB; ask for less")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
