"""The condition on a route: parsed once, turned into closures, and evaluated for each step.

`parser` reads the text into a `syntax` tree, and `operators` gives each symbol its meaning.
"""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from agentmesh.routing.conditions.operators import OPERATIONS, Unevaluable, truth
from agentmesh.routing.conditions.parser import ConditionError, parse
from agentmesh.routing.conditions.syntax import Arithmetic, Array, Comparison, Constant, Logic, Node, Not, Read, walk
from agentmesh.routing.values import a, clip, type_of

__all__ = ["Condition", "ConditionError", "Verdict", "compile_condition"]

Scope = Mapping[str, Any]
Seen = dict[str, Any]
Evaluator = Callable[[Scope, Seen], Any]


class Verdict(Struct, frozen=True):
    matched: bool
    error: str
    """Why the condition could not be evaluated. Empty if it could."""
    seen: Seen
    """The values that were read, by path, clipped to fit the run's log."""


class Condition:
    def __init__(self, text: str, tree: Node) -> None:
        self.text = text
        self.tree = tree
        self.names = frozenset(node.subject for node in walk(tree) if isinstance(node, Read) and node.subject)
        self._evaluator = _evaluator(tree)

    def evaluate(self, scope: Scope) -> Verdict:
        """An error that evaluation reaches makes the whole condition false, also under `not`."""
        seen: Seen = {}
        try:
            return Verdict(truth(self._evaluator(scope, seen)), "", seen)
        except Unevaluable as error:
            return Verdict(False, str(error), seen)
        except RecursionError:
            return Verdict(False, "the values are nested too deeply to compare", seen)


def compile_condition(text: str) -> Condition:
    """Raises ConditionError."""
    return Condition(text, parse(text))


def _evaluator(node: Node) -> Evaluator:
    match node:
        case Constant(value):
            return lambda scope, seen: value
        case Read():
            return _read(node)
        case Not(operand):
            inner = _evaluator(operand)
            return lambda scope, seen: not truth(inner(scope, seen))
        case Array(operands):
            items = [_evaluator(operand) for operand in operands]
            return lambda scope, seen: [item(scope, seen) for item in items]
        case Logic():
            return _logic(node)
        case Comparison():
            return _comparison(node)
        case Arithmetic():
            return _arithmetic(node)


def _read(node: Read) -> Evaluator:
    name, field, path = node.name, node.field, node.path

    def read(scope: Scope, seen: Seen) -> Any:
        if name not in scope:
            raise Unevaluable(f"`{name}` is missing")
        value = scope[name]
        if field:
            if type(value) is not dict:
                seen[name] = clip(value)
                raise Unevaluable(f"`{name}` is {a(type_of(value))}, so it has no `{field}`")
            if field not in value:
                raise Unevaluable(f"`{path}` is missing")
            value = value[field]
        seen[path] = clip(value)
        return value

    return read


def _logic(node: Logic) -> Evaluator:
    operands = [_evaluator(operand) for operand in node.operands]
    decisive = node.operator == "or"

    def logic(scope: Scope, seen: Seen) -> bool:
        for operand in operands:
            if truth(operand(scope, seen)) is decisive:
                return decisive
        return not decisive

    return logic


def _comparison(node: Comparison) -> Evaluator:
    first, links = _chain(node)

    def comparison(scope: Scope, seen: Seen) -> bool:
        left = first(scope, seen)
        for holds, operand in links:
            right = operand(scope, seen)
            if not holds(left, right):
                return False
            left = right
        return True

    return comparison


def _arithmetic(node: Arithmetic) -> Evaluator:
    first, links = _chain(node)

    def arithmetic(scope: Scope, seen: Seen) -> Any:
        total = first(scope, seen)
        for apply, operand in links:
            total = apply(total, operand(scope, seen))
        return total

    return arithmetic


def _chain(node: Comparison | Arithmetic) -> tuple[Evaluator, list[tuple[Callable[[Any, Any], Any], Evaluator]]]:
    first, *rest = map(_evaluator, node.operands)
    return first, [(OPERATIONS[symbol], operand) for symbol, operand in zip(node.operators, rest, strict=True)]
