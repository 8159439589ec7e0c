"""One HTTP exchange with a gateway or a sidecar, made with or without an event loop."""

import os
from typing import Any

import httpx
from msgspec import DecodeError, json

from agentmesh.sdk.current import current_context
from agentmesh.sdk.errors import MeshError
from agentmesh.service.messages import Problem

_CONNECT_SECONDS = 10.0
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Transport:
    def __init__(self, kind: type[httpx.Client | httpx.AsyncClient], url: str | None, token: str | None) -> None:
        url = url or os.environ.get("AGENTMESH_URL")
        if not url:
            raise MeshError("url: missing; give the gateway's address, or set AGENTMESH_URL")
        address = httpx.URL(url)
        if address.scheme not in ("http", "https"):
            raise MeshError(f"url: {url!r} must begin with http:// or https://")
        token = (token or os.environ.get("AGENTMESH_TOKEN", "")).strip()
        self._http = kind(
            base_url=address,
            headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {}),
            # A wait lasts as long as its run, so no request may queue behind one.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=64),
            # Plain HTTP has no use for the certificates, which are slow to load.
            verify=address.scheme == "https",
            trust_env=address.host not in _LOOPBACK,
        )

    async def exchange(self, method: str, path: str, body: Any, query: dict[str, Any], seconds: float | None) -> Any:
        request = self._http.build_request(
            method,
            path,
            content=None if body is None else json.encode(body, enc_hook=_plain_text),
            params={name: value for name, value in query.items() if value is not None},
            headers={"Agentmesh-Step": step} if (step := (current_context.get() or {}).get("idempotency_key")) else {},
            # To a socket, a timeout of 0 means that it does not block.
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS, read=None if seconds is None else max(seconds, 1e-3)),
        )
        try:
            sent = self._http.send(request)
            return _body_of(sent if isinstance(sent, httpx.Response) else await sent)
        except httpx.ReadTimeout:
            raise TimeoutError(f"no answer within {seconds:g} s") from None
        except httpx.TransportError as error:
            raise MeshError(f"no answer from {request.url.netloc.decode()}: {error or type(error).__name__}") from None

    async def close(self) -> None:
        if isinstance(self._http, httpx.Client):
            self._http.close()
        else:
            await self._http.aclose()


def _plain_text(value: object) -> str:
    """Typed ids are subclasses of str, which the encoder leaves to us."""
    if not isinstance(value, str):
        raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")
    return str(value)


def _body_of(answer: httpx.Response) -> Any:
    try:
        if answer.is_success:
            return json.decode(answer.content)
        problem = json.decode(answer.content, type=Problem)
    except DecodeError:
        problem = Problem(f"the answer, a {answer.status_code}, is not from agentmesh: {answer.text[:200]!r}")
    retry_after = answer.headers.get("Retry-After", "")
    raise MeshError(
        problem.error, answer.status_code, problem.status, float(retry_after) if retry_after.isdecimal() else None
    )
