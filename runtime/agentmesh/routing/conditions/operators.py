"""What each operator means. Nothing is converted: values of the wrong type make a condition unevaluable."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from agentmesh.routing.values import a, show, type_of

Operation = Callable[[Any, Any], Any]


class Unevaluable(Exception):
    """Evaluation cannot go on, so the whole condition is false."""


def truth(value: Any) -> bool:
    if value is True or value is False:
        return value
    # By the usual rule the text "false" or "no" would take a route.
    if type_of(value) in ("string", "other"):
        raise Unevaluable(f"{show(value)} is neither true nor false; compare it with == or !=")
    return bool(value)


def comparable(symbol: str, left: str, right: str) -> bool:
    """Whether a comparison is defined for values of these types. The checker asks this too."""
    if symbol in ("==", "!="):
        return left == right != "other" or "null" in (left, right)
    if symbol in ("in", "not in"):
        return right == "array" or (left == "string" and right in ("string", "object"))
    return left == right and left in ("number", "string")


def _same(left: Any, right: Any) -> bool:
    """Equality in which true is not 1, at any depth."""
    if type(left) is list and type(right) is list:
        return len(left) == len(right) and all(map(_same, left, right, strict=True))
    if type(left) is dict and type(right) is dict:
        return left.keys() == right.keys() and all(_same(item, right[key]) for key, item in left.items())
    return bool(left == right) and (type(left) is bool) == (type(right) is bool)


def _within(item: Any, container: Any) -> bool:
    if type(container) is not list:
        return item in container
    if any(_same(item, member) for member in container):
        return True
    # `x not in ['a', 'b']` must be as strict as `x != 'a' and x != 'b'`.
    if container and not any(comparable("==", type_of(item), type_of(member)) for member in container):
        raise Unevaluable(f"cannot look for {_described(item)} in {show(container)}")
    return False


def _comparison(symbol: str, test: Operation) -> Operation:
    def compare(left: Any, right: Any) -> Any:
        if not comparable(symbol, type_of(left), type_of(right)):
            raise Unevaluable(f"`{symbol}` cannot compare {_described(left)} with {_described(right)}")
        return test(left, right)

    return compare


def _arithmetic(symbol: str, apply: Operation) -> Operation:
    def calculate(left: Any, right: Any) -> Any:
        for value in (left, right):
            if type_of(value) != "number":
                raise Unevaluable(f"`{symbol}` takes numbers, not {_described(value)}")
            _in_range(value)
        if right == 0 and symbol in "/%":
            raise Unevaluable("division by zero")
        return _in_range(apply(left, right))

    return calculate


def _in_range(number: float) -> float:
    if abs(number) > sys.float_info.max:
        raise Unevaluable("a number is too large for arithmetic")
    return number


def _described(value: Any) -> str:
    return "null" if value is None else f"{a(type_of(value))} ({show(value)})"


_TESTS: dict[str, Operation] = {
    "==": _same,
    "!=": lambda left, right: not _same(left, right),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": _within,
    "not in": lambda item, container: not _within(item, container),
}
_SUMS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": operator.mod}

OPERATIONS: dict[str, Operation] = {
    **{symbol: _comparison(symbol, test) for symbol, test in _TESTS.items()},
    **{symbol: _arithmetic(symbol, apply) for symbol, apply in _SUMS.items()},
}
