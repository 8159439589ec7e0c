"""Serves a Python handler as an agent."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import json

from agentmesh.sdk.current import current_context
from agentmesh.sdk.errors import UnreadablePayload
from agentmesh.sdk.handlers import Handler

Message = dict[str, Any]

_WATCH_AFTER_SECONDS = 0.05
log = logging.getLogger(__name__)


class AgentApp:
    """An ASGI app. A handler that is async is canceled when its sidecar hangs up."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    async def __call__(
        self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        parts = []
        while (message := await receive())["type"] == "http.request":
            parts.append(message["body"])
            if not message.get("more_body"):
                break
        else:
            return
        try:
            async with _UntilHungUp(receive):
                status, body = await self._answer(b"".join(parts))
        except TimeoutError:
            return
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, body: bytes) -> tuple[int, bytes]:
        try:
            request = json.decode(body)
            input_data, context = request["input"], request["context"]
        except (ValueError, LookupError, TypeError):
            return 400, _error('the body must be {"input": ..., "context": {...}}')
        current_context.set(context)
        try:
            output = await self._handler(input_data, context)
        except UnreadablePayload as error:
            return 415, _error(str(error))
        except Exception as error:
            # Not its message, which may quote the payload: that goes to the run alone.
            where = {"run_id": context.get("run_id"), "traceback": "".join(traceback.format_tb(error.__traceback__))}
            log.error("the handler raised %s", type(error).__name__, extra=where)
            return 500, _error(f"{type(error).__name__}: {error}")
        try:
            return 200, json.encode({} if output is None else output)
        except (TypeError, ValueError, RecursionError) as error:
            return 422, _error(f"the handler's output is not JSON: {error}")


class _UntilHungUp:
    """Most calls end too soon to be worth a task that watches the connection, so it starts late."""

    def __init__(self, receive: Callable[[], Awaitable[Message]]) -> None:
        self._receive = receive
        self._scope = asyncio.timeout(None)
        self._watch: asyncio.Task[None] | asyncio.TimerHandle

    async def __aenter__(self) -> None:
        await self._scope.__aenter__()
        self._watch = asyncio.get_running_loop().call_later(_WATCH_AFTER_SECONDS, self._start_watching)

    async def __aexit__(self, *failure: Any) -> None:
        self._watch.cancel()
        await self._scope.__aexit__(*failure)

    def _start_watching(self) -> None:
        self._watch = asyncio.create_task(self._interrupt_on_hang_up())

    async def _interrupt_on_hang_up(self) -> None:
        await self._receive()
        self._scope.reschedule(0)


def _error(message: str) -> bytes:
    return json.encode({"error": message[:2000].encode(errors="replace").decode()})
