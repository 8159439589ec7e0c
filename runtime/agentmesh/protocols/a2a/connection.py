"""The SDK's client for one remote agent, with every way in which it can fail given an outcome."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from a2a import types
from a2a.client import A2ACardResolver, Client, ClientCallContext, ClientConfig, ClientFactory
from a2a.utils import errors
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH

from agentmesh.calls import AgentUnavailable, CallFailed, Outcome
from agentmesh.llm.secrets import Secret
from agentmesh.protocols.a2a.parts import JSON, part_of, text_part_of
from agentmesh.protocols.a2a.transport import OriginTransport

_CARD_FRESH_SECONDS = 60.0
_CONNECT_SECONDS, _READ_SECONDS = 5.0, 30.0
_DATA_MODES = {JSON, "application/*", "*/*", "data"}

# The SDK logs what it cannot parse, and a remote may echo its token.
logging.getLogger("a2a").setLevel(logging.CRITICAL)


class TaskLost(CallFailed):
    def __init__(self) -> None:
        super().__init__("it no longer knows the task that it had started", retryable=True)


class Connection:
    def __init__(self, url: str, token: Secret) -> None:
        self.token = token
        self._url = httpx.URL(url)
        # No limit on reading an answer to a message: an agent may finish first, though asked not to.
        timeout = httpx.Timeout(None, connect=_CONNECT_SECONDS)
        self._http = httpx.AsyncClient(transport=OriginTransport(self._url, token), timeout=timeout)
        config = ClientConfig(
            streaming=False, polling=True, httpx_client=self._http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"]
        )
        self._factory = ClientFactory(config)
        self._known: tuple[types.AgentCard, Client] | None = None
        self._known_at = 0.0

    async def send(self, message: types.Message, value: Any, traceparent: str | None) -> types.StreamResponse:
        with self._blamed():
            card, client = await self._client()
            takes_data = not card.default_input_modes or _DATA_MODES.intersection(card.default_input_modes)
            message.parts.append(part_of(value) if takes_data and not isinstance(value, str) else text_part_of(value))
            context = ClientCallContext(service_parameters={"traceparent": traceparent} if traceparent else None)
            (answer,) = [
                one async for one in client.send_message(types.SendMessageRequest(message=message), context=context)
            ]
            return answer

    async def get(self, task: str) -> types.Task:
        with self._blamed():
            _, client = await self._client()
            request = types.GetTaskRequest(id=task, history_length=1)
            return await client.get_task(request, context=ClientCallContext(timeout=_READ_SECONDS))

    async def cancel(self, task: str) -> None:
        with self._blamed():
            _, client = await self._client()
            await client.cancel_task(types.CancelTaskRequest(id=task))

    async def close(self) -> None:
        await self._http.aclose()

    async def _client(self) -> tuple[types.AgentCard, Client]:
        if not self._known or time.monotonic() - self._known_at > _CARD_FRESH_SECONDS:
            path = self._url.path
            path = path if path.endswith(".json") else path.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH
            resolver = A2ACardResolver(self._http, str(self._url.join("/")), path)
            try:
                card = await resolver.get_agent_card(http_kwargs={"params": self._url.params})
            except CallFailed as failure:
                failure.args = (f"no card at {path}: {failure}",)
                raise
            self._known, self._known_at = (card, self._factory.create(card)), time.monotonic()
        return self._known

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except CallFailed, AgentUnavailable:
            raise
        except errors.TaskNotFoundError:
            raise TaskLost from None
        except Exception as error:  # The SDK passes on the errors of its parsers.
            self._known = None
            is_unread = isinstance(error, errors.ContentTypeNotSupportedError)
            raise CallFailed(
                f"it gave no usable A2A answer ({type(error).__name__}: {self.token.strike(str(error))[:500]})",
                outcome=Outcome.SERIALIZATION_ERROR if is_unread else Outcome.HANDLER_ERROR,
                retryable=isinstance(error, errors.InternalError),
            ) from None
