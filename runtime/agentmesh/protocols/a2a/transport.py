"""HTTP to one remote agent. Whatever its card says, requests go to the configured origin, and so does the token."""

import ssl
from contextlib import aclosing

import httpx
from msgspec import json

from agentmesh.calls import AgentUnavailable, CallFailed
from agentmesh.llm.secrets import Secret
from agentmesh.payloads import MAX_BODY_BYTES, BadJson, read_json
from agentmesh.protocols.a2a.parts import protect_data
from agentmesh.sidecar.answers import failure_of
from agentmesh.sidecar.http_client import Answer


class OriginTransport(httpx.AsyncBaseTransport):
    """Raises `AgentUnavailable` and `CallFailed`, which the SDK lets through."""

    def __init__(self, url: httpx.URL, token: Secret) -> None:
        self._url, self._token = url, token
        # The agent's `concurrency` is the limit.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=1.5)
        self._http = httpx.AsyncHTTPTransport(verify=ssl.create_default_context(), limits=limits)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        request.url = self._url.copy_with(raw_path=request.url.raw_path)
        request.headers.update({"Host": self._url.netloc.decode(), "Accept-Encoding": "identity"})
        if self._token.value:
            request.headers["Authorization"] = f"Bearer {self._token.value}"
        answer = await self._exchange(request)
        if not 200 <= answer.status < 300:
            said = self._token.strike(answer.body[:16_384].decode(errors="replace"))
            raise failure_of(answer._replace(body=said.encode()))
        try:
            document = read_json(answer.body)
        except BadJson as error:
            raise CallFailed(f"its answer at {request.url.path[:200]} {error}") from None
        protect_data(document)
        return httpx.Response(answer.status, content=json.encode(document))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _exchange(self, request: httpx.Request) -> Answer:
        body = bytearray()
        try:
            async with aclosing(await self._http.handle_async_request(request)) as response:
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        raise CallFailed("its answer is over the limit of 32 MiB; hand on a reference instead")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise AgentUnavailable(f"cannot connect to {self._url.netloc.decode()}: {error or 'no answer'}") from None
        except httpx.TransportError as error:
            raise CallFailed(f"it gave no whole answer ({type(error).__name__})", retryable=True) from None
        return Answer(response.status_code, bytes(body), response.headers.get("retry-after", "").encode())
