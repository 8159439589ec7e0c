"""Carries a step's `traceparent` to the code that works on the step."""

import sys
from contextvars import ContextVar
from typing import Any

step_traceparent: ContextVar[str | None] = ContextVar("step_traceparent", default=None)
"""In a sidecar, for the requests that a step makes to models and tools."""


def trace_headers() -> dict[str, str]:
    traceparent = step_traceparent.get()
    return {"traceparent": traceparent} if traceparent else {}


def continuing_traces(app: Any) -> Any:
    """An ASGI app whose spans go under the caller's. Unless a handler has imported OpenTelemetry, the app as it is."""
    if "opentelemetry.trace" not in sys.modules:
        return app
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    extract = TraceContextTextMapPropagator().extract

    async def traced(scope: dict[str, Any], receive: Any, send: Any) -> None:
        carrier = {name.decode(): value.decode("latin-1") for name, value in scope["headers"] if name == b"traceparent"}
        token = context.attach(extract(carrier))
        try:
            await app(scope, receive, send)
        finally:
            context.detach(token)

    return traced
