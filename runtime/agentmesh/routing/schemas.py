"""Yields that are declared with a JSON Schema. Only agents that have one import this, and jsonschema with it."""

from collections.abc import Callable, Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from agentmesh.routing.values import shorten, show

Schema = dict[str, Any]

_OTHER_KEYWORDS = {
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "definitions"),
    *("then", "else", "minContains", "maxContains", "contentEncoding", "contentMediaType", "contentSchema"),
}


def objection_to(schema: Schema) -> Callable[[Any], str]:
    """A function that says why a value does not meet the schema, or gives an empty text."""
    # jsonschema's default registry would fetch a remote $ref. An empty one cannot.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())

    def objection(value: Any) -> str:
        try:
            error = best_match(validator.iter_errors(value))
        except (Unresolvable, RecursionError, ArithmeticError) as failure:
            return f"cannot be checked against its schema: {shorten(str(failure))}"
        if error is None:
            return ""
        place = f" at {shorten(error.json_path)}" if error.absolute_path else ""
        return f"does not meet its schema{place}: {shorten(error.message, 200)}"

    return objection


def schema_fault(schema: Schema) -> str:
    """Why this is not a schema that values can be checked against, or an empty text."""
    if not isinstance(schema.get("$schema", ""), str):
        return "$schema is not text"
    try:
        dialect = validator_for(schema, Draft202012Validator)
        # JSON Schema passes over unknown keywords, so `{score: number}` would let every value through.
        for key in sorted(schema.keys() - dialect.VALIDATORS.keys() - _OTHER_KEYWORDS):
            if not key.startswith(("$", "x-")):
                return f"{show(key)} is not a keyword, and an object's fields go under `properties`"
        dialect.check_schema(schema)
        resource = _resource(schema)
        for resolver, reference in _references(resource, Registry().resolver_with_root(resource)):
            resolver.lookup(reference)
    except SchemaError as error:
        return f"{shorten(error.message)} at {shorten(error.json_path)}"
    except Unresolvable as error:
        return f"the $ref `{shorten(error.ref)}` is not within the schema, and nothing is fetched"
    except (RecursionError, ValueError) as error:
        return shorten(str(error))
    return ""


def rebase(schema: Schema, pointer: str) -> None:
    """Mends the references of a schema that is placed at `pointer` within another."""
    resource = _resource(schema)
    if resource.id() is not None:
        return
    reference = schema.get("$ref", "")
    if reference == "#" or reference.startswith("#/"):
        schema["$ref"] = pointer + reference[1:]
    for inner in resource.subresources():
        if isinstance(inner.contents, dict):
            rebase(inner.contents, pointer)


def _resource(schema: Schema) -> Resource[Any]:
    return Resource.from_contents(schema, default_specification=DRAFT202012)


def _references(resource: Resource[Any], resolver: Any) -> Iterator[tuple[Any, str]]:
    if isinstance(resource.contents, dict):
        yield from ((resolver, resource.contents[key]) for key in ("$ref", "$dynamicRef") if key in resource.contents)
    for inner in resource.subresources():
        yield from _references(inner, resolver.in_subresource(inner))
