"""The types in a condition, as far as its constants and the sender's yields tell them. None is an unknown type."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from agentmesh.routing.conditions.operators import comparable
from agentmesh.routing.conditions.syntax import (
    RESPONSE,
    Arithmetic,
    Array,
    Comparison,
    Constant,
    Logic,
    Node,
    Not,
    Read,
    walk,
)
from agentmesh.routing.values import JSON_TYPES, a, show, type_of
from agentmesh.routing.yields import Declaration, declared_type

Yields = Mapping[str, Declaration]
Mismatch = tuple[str, str]
"""What is wrong, and a way forward."""


def mismatches(tree: Node, yields: Yields) -> Iterator[Mismatch]:
    """The operations that fail whenever evaluation reaches them."""
    yield from _tests([tree], yields)
    for node in walk(tree):
        match node:
            case Not(operand):
                yield from _tests([operand], yields)
            case Logic(_, operands):
                yield from _tests(list(operands), yields)
            case Comparison(symbols, operands):
                for symbol, (left, right) in zip(symbols, pairwise(operands), strict=True):
                    yield from _comparison(symbol, left, right, yields)
            case Arithmetic(_, operands):
                wrong = (operand for operand in operands if _type(operand, yields) not in (None, "number"))
                yield from ((f"arithmetic on {_named(w, yields)}", "arithmetic takes numbers only") for w in wrong)
            case Read(name, str(field)) if _type(Read(name), yields) not in (None, "object"):
                yield f"{_named(Read(name), yields)} has no field {show(field)}", "declare the yield as an object"


def declaration_of(read: Read, yields: Yields) -> Declaration:
    """What is declared about the value that is read: an empty schema, if nothing."""
    if read.name == RESPONSE:
        return yields.get(read.field, {}) if read.field else "object"
    declared = yields.get(read.name, {})
    if not read.field:
        return declared
    properties = declared.get("properties") if isinstance(declared, dict) else None
    inner = properties.get(read.field) if isinstance(properties, dict) else None
    return inner if isinstance(inner, dict) else {}


def _tests(nodes: list[Node], yields: Yields) -> Iterator[Mismatch]:
    for node in nodes:
        if _type(node, yields) == "string":
            yield f"{_named(node, yields)} is neither true nor false", "compare it, as in x == 'a' or x in ['a', 'b']"


def _comparison(symbol: str, left: Node, right: Node, yields: Yields) -> Iterator[Mismatch]:
    if _clash(symbol, left, right, yields):
        yield _incomparable(symbol, left, right, yields)
    elif symbol.endswith("in") and isinstance(right, Array) and right.operands:  # noqa: SIM102
        if all(_clash("==", left, item, yields) for item in right.operands):
            yield _incomparable(symbol, left, right.operands[0], yields)


def _clash(symbol: str, left: Node, right: Node, yields: Yields) -> bool:
    lefts, rights = ([known] if (known := _type(node, yields)) else JSON_TYPES for node in (left, right))
    return not any(comparable(symbol, one, other) for one in lefts for other in rights)


def _incomparable(symbol: str, left: Node, right: Node, yields: Yields) -> Mismatch:
    message = f"`{symbol}` cannot compare {_named(left, yields)} with {_named(right, yields)}"
    return message, "nothing is converted: quote only text, and declare each yield with the type that it has"


def _type(node: Node, yields: Yields) -> str | None:
    match node:
        case Constant(value):
            return type_of(value)
        case Read():
            declared = declared_type(declaration_of(node, yields))
            return "number" if declared == "integer" else declared if declared in JSON_TYPES else None
        case Array():
            return "array"
        case Arithmetic():
            return "number"
    return "boolean"


def _named(node: Node, yields: Yields) -> str:
    known = _type(node, yields)
    name = node.path if isinstance(node, Read) else show(node.value) if isinstance(node, Constant) else ""
    return f"{name} ({a(known)})" if name and known and known != "null" else name or a(known or "value")
