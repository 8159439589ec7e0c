"""All that the gateway needs of this package: more routes, a trace for each run, and an observer of the log."""

import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentmesh.gateway.indexer import Observer
from agentmesh.protocols.extras import MissingExtra, load
from agentmesh.service.http import Endpoint, Guard, traceparent
from agentmesh.service.refusal import Refusal
from agentmesh.service.runs import Runs

Trace = Callable[[Request], str | None]
"""The `traceparent` of the run that a request starts."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Protocols:
    runs: Runs
    trace: Trace = traceparent
    observers: Sequence[Observer] = ()

    def routes(self, guard: Guard) -> list[Route]:
        a2a = _Lazy(self, "agentmesh.protocols.a2a.server", "a2a")
        mcp = _Lazy(self, "agentmesh.protocols.mcp", "mcp")
        endpoints = [
            Endpoint("GET", "/.well-known/agent-card.json", a2a.method("card"), guard),
            Endpoint("POST", "/a2a", a2a.method("answer"), guard),
            Endpoint("POST", "/mcp", mcp.method("answer"), guard),
        ]
        return [Route(endpoint.path, endpoint, methods=[endpoint.method]) for endpoint in endpoints]


@asynccontextmanager
async def open_protocols(runs: Runs, mesh: str) -> AsyncIterator[Protocols]:
    """On leaving, the spans that are still held are sent."""
    async with AsyncExitStack() as stack:
        protocols = Protocols(runs)
        if _wants_traces(os.environ):
            try:
                module = await load("agentmesh.protocols.tracing.tracer", "otel")
                tracer = await stack.enter_async_context(module.Tracer(runs.journal.log, mesh))
                protocols = Protocols(runs, tracer.trace, [tracer.observe])
            except (MissingExtra, ValueError) as error:
                log.error("runs are not traced: %s", error)
        yield protocols


class _Lazy:
    """A module's `Server`, made at the first request that passes the guard."""

    def __init__(self, protocols: Protocols, module: str, extra: str) -> None:
        self._protocols, self._module, self._extra = protocols, module, extra
        self._server: Any = None

    def method(self, name: str) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            response: Response = await getattr(self._server or await self._load(), name)(request)
            return response

        return answer

    async def _load(self) -> Any:
        try:
            module = await load(self._module, self._extra)
        except MissingExtra as error:
            raise Refusal(501, f"this gateway cannot speak {self._extra.upper()}: {error}") from None
        self._server = self._server or module.Server(self._protocols.runs, self._protocols.trace)
        return self._server


def _wants_traces(env: Mapping[str, str]) -> bool:
    exporter = env.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    if exporter == "none" or env.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    return bool(exporter or env.get("OTEL_EXPORTER_OTLP_ENDPOINT") or env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
