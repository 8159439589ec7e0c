"""Turns a JSON Schema into one that every endpoint's strict mode takes.

Bounds and patterns are left out, because some endpoints refuse them. The prompt states the whole schema, and the
answer is checked against all of it.
"""

from typing import Any

Schema = dict[str, Any]

_MAX_LEVELS = 10
_KEPT = ("type", "enum", "description")
_BEYOND_STRICT = frozenset({"$ref", "allOf", "oneOf", "not", "if", "patternProperties", "prefixItems"})


class _NotStrict(Exception):
    """Strict mode would refuse this schema, or forbid answers that it allows."""


def object_of(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def strict(schema: Schema) -> Schema | None:
    """None if there is no such schema: strict mode knows no optional property and no free-form object or array."""
    try:
        return _strict(schema, _MAX_LEVELS)
    except _NotStrict:
        return None


def _strict(schema: Any, levels: int) -> Schema:
    if not levels or not isinstance(schema, dict) or not _BEYOND_STRICT.isdisjoint(schema):
        raise _NotStrict
    if "anyOf" in schema:
        return {"anyOf": [_strict(choice, levels - 1) for choice in schema["anyOf"]]}
    if "type" not in schema:
        raise _NotStrict
    kept = {key: schema[key] for key in _KEPT if key in schema}
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    if "array" in types:
        kept["items"] = _strict(schema.get("items"), levels - 1)
    if "object" in types:
        kept |= _strict_object(schema, levels)
    return kept


def _strict_object(schema: Schema, levels: int) -> Schema:
    properties = schema.get("properties", {})
    if not properties or set(schema.get("required", ())) != set(properties) or schema.get("additionalProperties"):
        raise _NotStrict
    return {
        "properties": {name: _strict(part, levels - 1) for name, part in properties.items()},
        "required": list(properties),
        "additionalProperties": False,
    }
