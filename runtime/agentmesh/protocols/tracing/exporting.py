"""Hands spans to OpenTelemetry's SDK, which the standard variables configure."""

import os
from importlib.metadata import entry_points

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from agentmesh.protocols.tracing.spans import Span

_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_QUEUED_SPANS = 16_384
"""The indexer reads a thousand records at a time, whose spans would overflow the SDK's default."""
_MAX_ROUTES = 512


class Exporter:
    def __init__(self, mesh: str) -> None:
        capture = _setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
        self._captures_content = capture in ("true", "span_only", "span_and_event")
        self._ids = _GivenIds()
        # Not the global provider, under which the A2A and MCP libraries would add spans of their own.
        # Whether a run is sampled was decided at its start.
        self._provider = TracerProvider(
            ALWAYS_ON,
            _resource(mesh),
            shutdown_on_exit=False,
            id_generator=self._ids,
            span_limits=SpanLimits(max_links=_MAX_ROUTES, max_events=_MAX_ROUTES),
        )
        size = None if _setting("OTEL_BSP_MAX_QUEUE_SIZE") else _QUEUED_SPANS
        for name in (_setting("OTEL_TRACES_EXPORTER") or "otlp").split(","):
            self._provider.add_span_processor(BatchSpanProcessor(_exporter(name.strip()), max_queue_size=size))
        self._tracer = self._provider.get_tracer("agentmesh")

    def export(self, trace_id: str, span: Span) -> None:
        self._ids.trace, self._ids.span = int(trace_id, 16), int(span.id, 16)
        content = {name: text for name, text in span.content.items() if text} if self._captures_content else {}
        ended = _nanoseconds(max(span.began, span.ended))
        made = self._tracer.start_span(
            span.name,
            context_of(trace_id, span.parent) if span.parent else Context(),
            trace.SpanKind.CLIENT if span.is_call else trace.SpanKind.INTERNAL,
            {**span.attributes, **content},
            [trace.Link(_span_context(trace_id, link)) for link in span.links],
            _nanoseconds(span.began),
        )
        for route in span.routes:
            made.add_event("agentmesh.route", route, ended)
        if span.error:
            made.set_attribute("error.type", span.error)
            made.set_status(trace.StatusCode.ERROR, span.error)
        made.end(ended)

    def close(self) -> None:
        """Blocks while the spans that are left are sent."""
        self._provider.shutdown()


class _GivenIds(IdGenerator):
    """Agents were told their parent's id long before its span is made."""

    trace = span = 0

    def generate_trace_id(self) -> int:
        return self.trace

    def generate_span_id(self) -> int:
        return self.span


def context_of(trace_id: str, span_id: str, flags: int = trace.TraceFlags.SAMPLED) -> Context:
    return trace.set_span_in_context(trace.NonRecordingSpan(_span_context(trace_id, span_id, flags)), Context())


def _span_context(trace_id: str, span_id: str, flags: int = trace.TraceFlags.SAMPLED) -> trace.SpanContext:
    return trace.SpanContext(int(trace_id, 16), int(span_id, 16), True, trace.TraceFlags(flags))


def _resource(mesh: str) -> Resource:
    given = Resource.create({"agentmesh.mesh": mesh})
    is_unnamed = str(given.attributes["service.name"]).startswith("unknown_service")
    return given.merge(Resource({"service.name": mesh})) if is_unnamed else given


def _exporter(name: str) -> SpanExporter:
    if name == "otlp":
        protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("OTEL_EXPORTER_OTLP_PROTOCOL")
        if protocol and protocol not in _OTLP_EXPORTERS:
            raise ValueError(f"OTEL_EXPORTER_OTLP_PROTOCOL: {protocol!r} is not supported; use http/protobuf or grpc")
        name = _OTLP_EXPORTERS[protocol or "http/protobuf"]
    known = entry_points(group="opentelemetry_traces_exporter")
    if name not in known.names:
        raise ValueError(f"OTEL_TRACES_EXPORTER: no exporter {name!r}; use otlp, and install agentmesh[otel]")
    exporter: SpanExporter = known[name].load()()
    return exporter


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
