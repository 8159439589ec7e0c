"""Which conditions can be true together, found by running them.

A condition that only tests names against constants cuts each name's values into a few ranges. One value from each
range covers every case, and the real evaluator judges them. Of any other condition nothing is claimed.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from typing import Any

from agentmesh.routing.check.types import Yields, declaration_of
from agentmesh.routing.conditions import Condition
from agentmesh.routing.conditions.syntax import RESPONSE, Array, Comparison, Constant, Logic, Node, Not, Read
from agentmesh.routing.values import type_of
from agentmesh.routing.yields import Declaration, declared_type

MAX_CASES = 256
_OTHER_SAMPLES: dict[str, list[Any]] = {"boolean": [True, False], "array": [[], [0]], "object": [{}, {"": 0}]}

Scope = dict[str, Any]
Test = tuple[Read, list[Any]]
"""A value that is read, and the constants that it is held against."""


class _TooHard(Exception):
    pass


def cases(conditions: Iterable[Condition], yields: Yields) -> Iterator[Scope] | None:
    """Scopes that between them show every way in which these conditions can come out. None if that is unknown."""
    constants: dict[Read, list[Any]] = {}
    try:
        for condition in conditions:
            for read, values in _tests(condition.tree):
                constants.setdefault(_plain(read), []).extend(values)
    except _TooHard:
        return None
    samples = [_samples(values, declaration_of(read, yields)) for read, values in constants.items()]
    if math.prod(map(len, samples)) > MAX_CASES or any(
        read.field and Read(read.name) in constants for read in constants
    ):
        return None
    return (_scope(zip(constants, values, strict=True)) for values in product(*samples))


def any_matches(conditions: Iterable[Condition], scope: Scope) -> bool:
    return any(condition.evaluate(scope).matched for condition in conditions)


def can_match(condition: Condition, yields: Yields) -> bool:
    scopes = cases([condition], yields)
    return scopes is None or any(condition.evaluate(scope).matched for scope in scopes)


def one_always_matches(conditions: list[Condition], yields: Yields) -> bool:
    if any_matches((condition for condition in conditions if not condition.names), {}):
        return True
    scopes = cases(conditions, yields)
    return scopes is not None and all(any_matches(conditions, scope) for scope in scopes)


def _tests(node: Node) -> Iterator[Test]:
    match node:
        case Read():
            yield node, [True, 0]
        case Not(operand):
            yield from _tests(operand)
        case Logic(_, operands):
            for operand in operands:
                yield from _tests(operand)
        case Comparison(symbols, operands):
            yield from (_test(symbol, *pair) for symbol, pair in zip(symbols, pairwise(operands), strict=True))
        case Constant():
            pass
        case _:
            raise _TooHard


def _test(symbol: str, left: Node, right: Node) -> Test:
    match left, right:
        case Read() as read, Array(items) if symbol.endswith("in") and all(isinstance(i, Constant) for i in items):
            return read, [item.value for item in items if isinstance(item, Constant)]
        case (Read() as read, Constant(value)) | (Constant(value), Read() as read):
            if symbol in ("==", "!=") or (type_of(value) == "number" and not symbol.endswith("in")):
                return read, [value]
    raise _TooHard


def _plain(read: Read) -> Read:
    if read.subject is None:
        raise _TooHard
    return Read(read.subject) if read.name == RESPONSE else read


def _samples(constants: list[Any], declaration: Declaration) -> list[Any]:
    if isinstance(declaration, dict) and isinstance(allowed := declaration.get("enum"), list):
        return allowed
    declared = declared_type(declaration)
    # An undeclared value is taken to have a type that the conditions expect of it.
    types = [declared] if declared else list(dict.fromkeys(map(type_of, constants)))
    if not declared and types in ([], ["null"]):
        types.append("number")
    return [sample for name in types for sample in _samples_of_type(name, constants)]


def _samples_of_type(name: str, constants: list[Any]) -> list[Any]:
    if name == "string":
        texts = list(dict.fromkeys(value for value in constants if type(value) is str))
        return [*texts, max(texts, key=len, default="") + "?"]
    numbers = {value for value in constants if type_of(value) == "number"} or {0}
    if name == "integer":
        return sorted({math.floor(number) + step for number in numbers for step in (-1, 0, 1)})
    if name == "number":
        return sorted(
            {near for n in numbers for near in (math.nextafter(n, -math.inf), n, math.nextafter(n, math.inf))}
        )
    return _OTHER_SAMPLES.get(name, [None])


def _scope(values: Iterable[tuple[Read, Any]]) -> Scope:
    scope: Scope = {}
    for read, value in values:
        if read.field:
            scope.setdefault(read.name, {})[read.field] = value
        else:
            scope[read.name] = value
    return {**scope, RESPONSE: scope}
