"""Carries a step's `traceparent` to the code that works on the step."""

import sys
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

lazy from opentelemetry import context
lazy from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

step_traceparent: ContextVar[str | None] = ContextVar("step_traceparent", default=None)
"""For the requests that a step makes to models and tools, and for a Python handler's own spans."""


def trace_headers() -> dict[str, str]:
    traceparent = step_traceparent.get()
    return {"traceparent": traceparent} if traceparent else {}


def continuing_traces(handler: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """A handler whose spans go under its step's. Unless it has imported OpenTelemetry, the handler as it is."""
    if "opentelemetry.trace" not in sys.modules:
        return handler

    extract = TraceContextTextMapPropagator().extract

    async def traced(*arguments: Any) -> Any:
        token = context.attach(extract(trace_headers()))
        try:
            return await handler(*arguments)
        finally:
            context.detach(token)

    return traced
