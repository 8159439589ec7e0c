"""An OTLP receiver built on opentelemetry-proto: `python otlp_receiver.py HTTP_PORT [GRPC_PORT]`.

GET / gives the spans so far, and GET /count their number.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

exports = []


def spans():
    for export in list(exports):
        for group in export.resource_spans:
            yield from ((group.resource, span) for scope in group.scope_spans for span in scope.spans)


def described(resource, span):
    return {
        "service": fields(resource.attributes)["service.name"],
        "name": span.name,
        "trace": span.trace_id.hex(),
        "id": span.span_id.hex(),
        "parent": span.parent_span_id.hex(),
        "began": span.start_time_unix_nano,
        "ended": span.end_time_unix_nano,
        "attributes": fields(span.attributes),
        "links": [link.span_id.hex() for link in span.links],
        "events": [fields(event.attributes) for event in span.events],
        "failed": span.status.code == span.status.STATUS_CODE_ERROR,
        "whole": str(span),
    }


def fields(attributes):
    return {attribute.key: plain(attribute.value) for attribute in attributes}


def plain(value):
    kind = value.WhichOneof("value")
    return [plain(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


class Http(BaseHTTPRequestHandler):
    def do_POST(self):
        assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
        exports.append(ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"]))))
        self.answer(ExportTraceServiceResponse().SerializeToString())

    def do_GET(self):
        found = sum(1 for _ in spans()) if self.path == "/count" else [described(*pair) for pair in spans()]
        self.answer(json.dumps(found).encode())

    def answer(self, body):
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def serve_grpc(port):
    import grpc
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

    class Grpc(service.TraceServiceServicer):
        def Export(self, request, context):
            exports.append(request)
            return ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    service.add_TraceServiceServicer_to_server(Grpc(), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    return server


grpc_server = serve_grpc(sys.argv[2]) if sys.argv[2:] else None
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Http).serve_forever()
