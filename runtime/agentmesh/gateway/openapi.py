"""The OpenAPI document. It is made from the endpoints' types, which are also what checks each request."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

from msgspec import Struct, json
from starlette.responses import Response

from agentmesh.gateway.events_api import EventStream
from agentmesh.service.http import Endpoint, Guard
from agentmesh.service.messages import Problem

Json = dict[str, Any]

_PATH_PART = re.compile(r"\{(\w+)(?::\w+)?\}")
_LAST_EVENT_ID = {"name": "Last-Event-ID", "in": "header", "schema": {"type": "integer", "minimum": 0}}


def _can_conflict(endpoint: Endpoint) -> bool:
    return endpoint.method == "POST" or "{approval_id}" in endpoint.path


_ERRORS: dict[int, tuple[str, Callable[[Endpoint], object]]] = {
    400: ("The body is not JSON, or nests too deeply.", lambda e: e.body_type),
    401: ("The token is missing or wrong.", lambda e: e.guard),
    403: ("It needs the other token, or the agent cannot be called directly.", lambda e: e.guard),
    404: ("What the request names is not there.", lambda e: e.guard),
    409: ("It is too late for this, or the idempotency key was used for another body.", _can_conflict),
    413: ("A payload is over 32 MiB.", lambda e: e.body_type),
    422: ("A field will not do. The error names it.", lambda e: e.body_type or e.query_type or _streams(e)),
    429: ("A queue or the storage is full. Try again after `Retry-After`.", lambda e: e.body_type),
    503: ("NATS did not answer. The request may have been stored.", lambda e: e.guard),
}


def openapi_endpoint(endpoints: Sequence[Endpoint], schemes: Mapping[Guard, str]) -> Endpoint:
    """`schemes` names the token that each guard asks for."""
    document = cache(lambda: json.encode(describe(endpoints, schemes)))

    async def openapi() -> Response:
        return Response(document(), media_type="application/json")

    return Endpoint("GET", "/openapi.json", openapi)


def describe(endpoints: Sequence[Endpoint], schemes: Mapping[Guard, str]) -> Json:
    types = [Problem, *dict.fromkeys(t for e in endpoints for t in (e.body_type, e.answer_type) if _is_struct(t))]
    references, components = json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, Json] = {}
    for endpoint in endpoints:
        operation = _operation(endpoint, schemas)
        operation["security"] = [{schemes[endpoint.guard]: []}] if endpoint.guard else []
        paths.setdefault(_PATH_PART.sub(r"{\1}", endpoint.path), {})[endpoint.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "agentmesh gateway", "version": version("agentmesh")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {name: {"type": "http", "scheme": "bearer"} for name in schemes.values()},
        },
    }


def _operation(endpoint: Endpoint, schemas: Mapping[Any, Json]) -> Json:
    summary, _, description = (inspect.getdoc(endpoint.function) or "").partition("\n\n")
    operation = {
        "operationId": endpoint.function.__name__,
        "summary": summary,
        "description": description,
        "parameters": _parameters(endpoint),
        "responses": _responses(endpoint, schemas),
    }
    if endpoint.body_type:
        operation["requestBody"] = {"required": True, "content": _as_json(schemas[endpoint.body_type])}
    return {name: value for name, value in operation.items() if value}


def _parameters(endpoint: Endpoint) -> list[Json]:
    parameters: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in _PATH_PART.findall(endpoint.path)
    ]
    if endpoint.query_type:
        _, named = json.schema_components([endpoint.query_type], ref_template="{name}")
        fields = named[endpoint.query_type.__name__]["properties"]
        parameters += [{"name": name, "in": "query", "schema": _plain(field, named)} for name, field in fields.items()]
    return [*parameters, _LAST_EVENT_ID] if _streams(endpoint) else parameters


def _plain(field: Json, named: Mapping[str, Json]) -> Json:
    """A query has no null: a parameter is given or it is not."""
    schema: Json = next(choice for choice in field.get("anyOf", [field]) if choice.get("type") != "null")
    return named[schema["$ref"]] if "$ref" in schema else schema


def _responses(endpoint: Endpoint, schemas: Mapping[Any, Json]) -> Json:
    if _is_struct(endpoint.answer_type):
        content = _as_json(schemas[endpoint.answer_type])
    else:
        content = {endpoint.answer_type.media_type or "text/plain": {}}
    errors = {
        str(status): {"description": meaning, "content": _as_json(schemas[Problem])}
        for status, (meaning, applies) in _ERRORS.items()
        if applies(endpoint)
    }
    return {"200": {"description": "Done.", "content": content}, **errors}


def _as_json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


def _streams(endpoint: Endpoint) -> bool:
    return endpoint.answer_type is EventStream
