"""pydantic's errors, worded as problems."""

import re

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agentmesh.routing.values import show
from agentmesh.spec.fields import PATTERN_ADVICE, camel
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import MAX_PROBLEMS, FieldPath, Problem, choose, closest
from agentmesh.spec.shapes import Shape, shape_of

# People put secrets in these, rightly or by mistake, and problems end up in CI logs and in a resource's status.
_NEVER_SHOWN = {
    "env",
    "env_from",
    "pod_template",
    "command",
    "token",
    "api_key",
    "signing_key",
    "url",
    "base_url",
    "a2a",
}
_EXPECTED = {
    "string": ("text", "put it in quotes"),
    "int": ("a whole number", "write digits only"),
    "float": ("a number", "write it with a decimal point, as in 0.7"),
    "bool": ("true or false", "write one of the two"),
    "list": ("a list", "write [a, b], or one `- item` a line"),
    "dict": ("a mapping", "write indented `key: value` lines"),
    "model": ("a mapping", "write indented `key: value` lines"),
}
_EXAMPLES = {
    "agents": "{triage: {...}, specialist: {...}}",
    "can_call": '[{agent: specialist, condition: "urgency >= 7"}]',
    "command": "[python, server.py]",
    "env": "[{name: LOG_LEVEL, value: debug}]",
    "yields": "{urgency: number}",
    **dict.fromkeys(("token", "api_key", "signing_key"), "{env: NAME_OF_A_VARIABLE}"),
}


def problems_from(
    error: ValidationError, model: type[BaseModel] = Mesh, prefix: FieldPath = (), *, by_alias: bool = False
) -> list[Problem]:
    """Words the errors of validating `model`, which lies at `prefix` in the mesh. `by_alias` is for camelCase input."""
    found: dict[FieldPath, Problem] = {}
    for details in error.errors(include_url=False)[:MAX_PROBLEMS]:
        path, parent = _follow(shape_of(model), details["loc"])
        if details["type"] == "extra_forbidden":
            problem = _unknown_key(prefix + path[:-1], str(details["loc"][-1]), parent, by_alias)
        else:
            problem = _bad_value(prefix + path, details)
        # A union reports once for each member. The member of the value's own type has the most to say.
        if problem.path not in found or not details["type"].endswith("_type"):
            found[problem.path] = problem
    return list(found.values())


def _follow(shape: Shape, location: FieldPath) -> tuple[FieldPath, Shape]:
    """pydantic's location as a path, less the labels that it adds, and the shape that holds the last key."""
    path: list[str | int] = []
    parent = shape
    for key in location:
        if key == "[key]" or len(shape.types) > 1:
            break
        path.append(shape.field_name(key) or key)
        parent, shape = shape, shape.at(key)
    return tuple(path), parent


def _unknown_key(path: FieldPath, key: str, parent: Shape, by_alias: bool) -> Problem:
    names = [camel(name) if by_alias else name for name in parent.fields]
    suggestion = choose(key, names) if closest(key, names) else "check its indentation, or " + choose(key, names)
    return Problem((*path, key), f"unknown key {show(key)}", suggestion, code="unknown-key")


def _bad_value(path: FieldPath, details: ErrorDetails) -> Problem:
    kind, context, value = details["type"], details.get("ctx", {}), _shown(path, details["input"])
    if kind == "missing":
        return Problem(path, f"`{path[-1]}` is missing", "add it", code="missing-key")
    if kind == "value_error":
        reason, _, advice = str(context["error"]).partition("; ")
        return Problem(path, f"{value} is {reason}", advice)
    if kind == "literal_error":
        return Problem(path, f"{value} is not allowed here", f"write {context['expected']}".replace("'", ""))
    if kind == "string_pattern_mismatch":
        return Problem(path, f"{value} is not a valid name", PATTERN_ADVICE[context["pattern"]])
    if kind.endswith(("_type", "_parsing", "_from_float")) and (family := kind.partition("_")[0]) in _EXPECTED:
        expected, advice = _EXPECTED[family]
        example = next((_EXAMPLES[str(key)] for key in reversed(path[-2:]) if key in _EXAMPLES), None)
        collection = family in ("list", "dict", "model")
        return Problem(path, f"{value} is not {expected}", f"write {example}" if example and collection else advice)
    return Problem(path, f"{value} is out of range", re.sub(r"^\w+ should", "it should", details["msg"]))


def _shown(path: FieldPath, value: object) -> str:
    if isinstance(value, dict | list):
        return "this mapping" if isinstance(value, dict) else "this list"
    return "the value" if _NEVER_SHOWN.intersection(path) else "an empty value" if value is None else show(value)
