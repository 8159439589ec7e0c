"""Endpoints: a typed function behind a method and a path. The types check requests and describe the API."""

import asyncio
import inspect
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct, json
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from agentmesh.bus.errors import BusUnavailable, NotFound
from agentmesh.calls import Outcome
from agentmesh.payloads import MAX_BODY_BYTES, BadJson, read_json
from agentmesh.service.messages import Problem
from agentmesh.service.refusal import Refusal

Guard = Callable[[Request], None]
"""Raises `Refusal` unless the request may go on."""

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_JSON = (b"content-type", b"application/json")
log = logging.getLogger(__name__)


class Endpoint:
    """The function takes `request`, and where it names them, `body` and `query` as Structs, and the path's parts."""

    def __init__(
        self, method: str, path: str, function: Callable[..., Awaitable[Any]], guard: Guard | None = None
    ) -> None:
        self.method, self.path, self.function, self.guard = method, path, function, guard
        hints = get_type_hints(function, include_extras=True)
        self.body_type: type[Struct] | None = hints.get("body")
        self.query_type: type[Struct] | None = hints.get("query")
        self.answer_type: Any = hints["return"]
        self._takes_request = "request" in inspect.signature(function).parameters

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            answer = await self._answer(Request(scope, receive))
        except ClientDisconnect:
            return
        except Exception as error:
            answer = problem(refusal_for(error))
        if isinstance(answer, Response):
            await answer(scope, receive, send)
            return
        body = json.encode(answer)
        await send(
            {"type": "http.response.start", "status": 200, "headers": [_JSON, (b"content-length", b"%d" % len(body))]}
        )
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, request: Request) -> Any:
        if self.guard:
            self.guard(request)
        arguments = dict(request.path_params)
        if self._takes_request:
            arguments["request"] = request
        if self.query_type:
            arguments["query"] = _query(request.scope["query_string"], self.query_type)
        if self.body_type:
            try:
                arguments["body"] = _convert(read_json(await read_body(request) or b"{}"), self.body_type, "body")
            except BadJson as error:
                raise Refusal(400, f"the body {error}", Outcome.SERIALIZATION_ERROR) from None
        return await self.function(**arguments)


def application(endpoints: Sequence[Endpoint], others: Sequence[BaseRoute] = ()) -> ASGIApp:
    by_path: dict[str, dict[str, Endpoint]] = {}
    for endpoint in endpoints:
        by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
    routes = [Route(path, _Methods(methods)) for path, methods in by_path.items()]
    for route in [*routes, *others]:
        if isinstance(route, Route | Mount):
            # An id in a path may hold a line break.
            route.path_regex = re.compile(route.path_regex.pattern, re.DOTALL)
    router = Router([*routes, *others], redirect_slashes=False, default=_no_such_path).app
    exact = {(endpoint.method, endpoint.path): endpoint for endpoint in endpoints if "{" not in endpoint.path}
    # The busiest paths have no parts to match, and go round the router.
    return lambda scope, receive, send: exact.get((scope["method"], scope["path"]), router)(scope, receive, send)


class _Methods:
    def __init__(self, endpoints: dict[str, Endpoint]) -> None:
        self._endpoints = endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint: ASGIApp | None = self._endpoints.get(scope["method"])
        if endpoint is None:
            allowed = ", ".join(self._endpoints)
            endpoint = problem(Refusal(405, f"{scope['method']} is not served here; use {allowed}"))
            endpoint.headers["Allow"] = allowed
        await endpoint(scope, receive, send)


def header(request: Request, name: bytes) -> bytes:
    headers: dict[bytes, bytes] = dict(request.scope["headers"])
    return headers.get(name, b"")


def traceparent(request: Request) -> str | None:
    value = header(request, b"traceparent").decode("latin-1")
    return value if value and _TRACEPARENT.fullmatch(value) else None


async def read_body(request: Request) -> bytes:
    size, parts = int(header(request, b"content-length") or 0), list[bytes]()
    received = 0
    while max(size, received) <= MAX_BODY_BYTES:
        message = await request.receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        parts.append(message["body"])
        received += len(parts[-1])
        if not message.get("more_body"):
            return b"".join(parts)
    raise Refusal(
        413,
        "the body is too large: a payload may take 32 MiB; send a reference to the data instead",
        Outcome.POLICY_REJECTED,
    )


def refusal_for(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case NotFound():
            return Refusal(404, str(error))
        case BusUnavailable() | asyncio.TimeoutError():
            cause = str(error) or "NATS did not answer in time"
            return Refusal(503, f"{cause}; the request may have been stored, so repeat it with an idempotency_key")
    log.error("a request failed", exc_info=error)
    return Refusal(500, "agentmesh failed on this request; its log has the cause")


def problem(refusal: Refusal) -> Response:
    body = json.encode(Problem(str(refusal).encode(errors="replace").decode(), refusal.outcome))
    return Response(body, refusal.http_status, _HEADERS_BY_STATUS.get(refusal.http_status), "application/json")


async def _no_such_path(scope: Scope, receive: Receive, send: Send) -> None:
    await problem(Refusal(404, f"nothing is served at {scope['path'][:200]!r}"))(scope, receive, send)


@lru_cache(maxsize=64)
def _query(text: bytes, kind: type[Struct]) -> Any:
    return _convert(dict(QueryParams(text)), kind, "query", strict=False)


def _convert(value: Any, kind: type[Struct], part: str, *, strict: bool = True) -> Any:
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise Refusal(422, _explain(str(error), value, kind, part)) from None


def _explain(message: str, value: Any, kind: type[Struct], part: str) -> str:
    what, _, place = message.partition(" - at `$.")
    field = place.rstrip("`")
    if not field or field not in value:
        return f"{part}: {what[:200]}; its fields are {', '.join(kind.__struct_fields__)}"
    expected = next(f.type for f in msgspec.inspect.type_info(kind).fields if f.name == field)  # type: ignore[attr-defined]
    choices = getattr(expected, "values", ())
    advice = f"; choose from {', '.join(choices)}" if choices else ""
    return f"{field}: {json.encode(value[field])[:100].decode(errors='ignore')} will not do: {what[:200]}{advice}"
