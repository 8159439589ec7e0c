"""Turns a model's JSON Schema into the structural subset that Kubernetes accepts."""

import json

from agentmesh.spec.fields import DURATION_PATTERN, Spec
from agentmesh.spec.resources import Object

ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_KEPT = ("type", "enum", "pattern", "required", "minimum", "maximum")
_SIZES = tuple(f"{end}{unit}" for end in ("min", "max") for unit in ("Length", "Items", "Properties"))


def _partly(**properties: Object) -> Object:
    return {"type": "object", "properties": properties} | ANYTHING


# Of the parts of a Pod, the shape that the operator relies on. The API server judges the rest in the Deployment.
_TEXT = {"type": "string"}
_NAMED = {"type": "array", "items": _partly(name=_TEXT) | {"required": ["name"]}}
_TEXT_MAP = {"type": "object", "additionalProperties": _TEXT}
_POD_PARTS = {
    ("env", "array"): {"items": _partly(name=_TEXT, value=_TEXT) | {"required": ["name"]}},
    ("podTemplate", "object"): _partly(
        metadata=_partly(labels=_TEXT_MAP, annotations=_TEXT_MAP),
        spec=_partly(containers=_NAMED, initContainers=_NAMED, volumes=_NAMED),
    ),
}


def structural_schema(model: type[Spec]) -> Object:
    schema = model.model_json_schema(by_alias=True)
    return _convert(schema, schema.get("$defs", {}))


def _convert(node: Object, definitions: Object) -> Object:
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]] | node
    members = [member for member in node.get("anyOf", []) if member.get("type") != "null"]
    if members:
        return _either([_convert(member, definitions) for member in members]) | _described(node)
    if _is_duration(node):
        return _described(node) | ANYTHING | {"pattern": DURATION_PATTERN, "minimum": 0, "exclusiveMinimum": True}
    return _described(node) | _limits(node) | _contents(node, definitions)


def _described(node: Object) -> Object:
    """Defaults are told and not set: once stored in users' objects, they could never change."""
    text, default = " ".join(node.get("description", "").split()), node.get("default")
    if default and not isinstance(default, dict | list):
        text += f" Default: {json.dumps(default).removesuffix('.0')}."
    return {"description": text} if text else {}


def _limits(node: Object) -> Object:
    limits = {key: node[key] for key in (*_KEPT, *_SIZES) if key in node}
    if "const" in node:
        limits["enum"] = [node["const"]]
    for end in ("Minimum", "Maximum"):
        if f"exclusive{end}" in node:
            limits |= {end.lower(): node[f"exclusive{end}"], f"exclusive{end}": True}
    return limits


def _contents(node: Object, definitions: Object) -> Object:
    if "properties" in node:
        return {
            "properties": {
                name: _convert(field, definitions) | _POD_PARTS.get((name, field.get("type")), {})
                for name, field in node["properties"].items()
            }
        }
    if "items" in node:
        return {"items": _convert(node["items"], definitions)}
    if isinstance(values := node.get("additionalProperties"), dict):
        return {"additionalProperties": _convert(values, definitions)}
    return ANYTHING if node.get("type") == "object" else {}


def _either(members: list[Object]) -> Object:
    """A field of several types can have none, but each limit still applies to values of its own type."""
    if len(members) == 1:
        return members[0]
    sizes = {key: member[key] for member in members for key in _SIZES if key in member}
    words = [word for member in members for word in member.get("enum", [])]
    return ANYTHING | sizes | ({"pattern": f"^({'|'.join(words)})$"} if words else {})


def _is_duration(node: Object) -> bool:
    return node.get("type") == "number" and node.get("maximum", 0) >= 86400
