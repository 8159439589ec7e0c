"""Text to syntax tree, by recursive descent. From loosest to tightest: or, and, not, comparisons, + -, * / %, signs."""

import math
import re
from collections.abc import Callable

from agentmesh.routing.conditions.syntax import Arithmetic, Array, Comparison, Constant, Logic, Node, Not, Read
from agentmesh.routing.tokens import Cursor, ParseError, Token

MAX_LENGTH = 4096

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?!\w))
      | (?P<word>\w+)
      | (?P<string>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
      | (?P<symbol>[=!]==|[=!<>]=|&&|\|\||\*\*|//|<>|=>|=<|\S)""",
    re.VERBOSE | re.DOTALL,
)
_CONSTANTS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_RESERVED = {"and", "or", "not", "in", "true", "false", "null"}
_ESCAPES = {"\\": "\\", "'": "'", '"': '"', "n": "\n", "r": "\r", "t": "\t"}
_WAYS_FORWARD = {
    text: advice
    for texts, advice in [
        ("= ===", "compare with =="),
        ("<> !==", "write !="),
        ("=>", "write >="),
        ("=<", "write <="),
        ("!", "write `not`"),
        ("&", "write `and` or &&"),
        ("|", "write `or` or ||"),
        ("** // ^", "the arithmetic operators are + - * / %"),
        ("' \"", "close the quotes"),
        ("\u2018 \u2019 \u201c \u201d `", "use straight quotes"),
        ("$ {", "write a yield's name by itself, as in urgency >= 7"),
        (",", "a list takes square brackets, as in x in ['a', 'b'], and a decimal takes a point"),
        ("(", "a condition cannot call a function; have the agent yield the value"),
        ("[", "a condition cannot index; write name.field, or have the agent yield the value"),
        (".", "a condition reads one level deep, as in name.field; have the agent yield the value"),
        ("is", "compare with == or !=, as in x == null"),
        ("contains", "write it as 'part' in name"),
    ]
    for text in texts.split()
}


class ConditionError(ParseError):
    """A condition that cannot be parsed."""


def parse(text: str) -> Node:
    """An empty condition always matches."""
    return _Parser(text).condition() if text.strip() else Constant(True)


class _Parser:
    def __init__(self, text: str) -> None:
        self._cursor = Cursor(text, _TOKEN, ConditionError, MAX_LENGTH)

    def condition(self) -> Node:
        node = self._either()
        if self._cursor.next.kind != "end":
            raise self._unexpected("join tests with `and` or `or`, and put text in quotes")
        return node

    def _either(self) -> Node:
        operators, operands = self._run(self._both, "or", "||")
        return Logic("or", operands) if operators else operands[0]

    def _both(self) -> Node:
        operators, operands = self._run(self._negation, "and", "&&")
        return Logic("and", operands) if operators else operands[0]

    def _negation(self) -> Node:
        if not self._cursor.accept("not"):
            return self._comparison()
        with self._cursor.nested():
            return Not(self._negation())

    def _comparison(self) -> Node:
        operators, operands = [], [self._sum()]
        while token := self._cursor.accept("==", "!=", "<", "<=", ">", ">=", "in", "not"):
            if token.text == "not":
                self._expect("in", "after a value, `not` is only part of `not in`")
            operators.append("not in" if token.text == "not" else token.text)
            operands.append(self._sum())
        return Comparison(tuple(operators), tuple(operands)) if operators else operands[0]

    def _sum(self) -> Node:
        operators, operands = self._run(self._product, "+", "-")
        return Arithmetic(operators, operands) if operators else operands[0]

    def _product(self) -> Node:
        operators, operands = self._run(self._signed, "*", "/", "%")
        return Arithmetic(operators, operands) if operators else operands[0]

    def _signed(self) -> Node:
        if not (sign := self._cursor.accept("+", "-")):
            return self._value()
        if self._cursor.next.kind == "number":
            return Constant(_number(self._cursor.take()) * (-1 if sign.text == "-" else 1))
        with self._cursor.nested():
            return Arithmetic((sign.text,), (Constant(0), self._signed()))

    def _value(self) -> Node:
        token = self._cursor.next
        if token.kind == "number":
            return Constant(_number(self._cursor.take()))
        if token.kind == "string":
            return Constant(_string(self._cursor.take()))
        if token.text in _CONSTANTS:
            return Constant(_CONSTANTS[self._cursor.take().text])
        if token.kind == "word" and token.text.lower() not in _RESERVED:
            return Read(self._name(), self._name() if self._cursor.accept(".") else None)
        if not self._cursor.accept("(", "["):
            raise self._unexpected("a name, a number or quoted text belongs here")
        with self._cursor.nested():
            return self._group() if token.text == "(" else self._array()

    def _group(self) -> Node:
        node = self._either()
        self._expect(")", "close the bracket with )")
        return node

    def _array(self) -> Array:
        items = []
        while not self._cursor.accept("]"):
            items.append(self._either())
            if self._cursor.next.text != "]":
                self._expect(",", "put commas between the items, and close the list with ]")
        return Array(tuple(items))

    def _name(self) -> str:
        token = self._cursor.next
        if token.text.startswith("_"):
            raise ConditionError(f"{token} is private", token.column, "yield it under a name that starts with a letter")
        if token.kind != "word" or not token.text.isidentifier():
            raise self._cursor.unexpected("a name starts with a letter; put text in quotes")
        return self._cursor.take().text

    def _run(self, operand: Callable[[], Node], *texts: str) -> tuple[tuple[str, ...], tuple[Node, ...]]:
        operators, operands = [], [operand()]
        while token := self._cursor.accept(*texts):
            operators.append(token.text)
            operands.append(operand())
        return tuple(operators), tuple(operands)

    def _expect(self, text: str, advice: str) -> None:
        if not self._cursor.accept(text):
            raise self._unexpected(advice)

    def _unexpected(self, advice: str) -> ParseError:
        text = self._cursor.next.text
        if text.lower() in _RESERVED and not text.islower():
            advice = f"write `{text.lower()}` in lower case"
        return self._cursor.unexpected(_WAYS_FORWARD.get(text, advice))


def _number(token: Token) -> int | float:
    if not math.isfinite(float(token.text)):
        raise ConditionError(f"{token} is too large", token.column, "keep numbers below 1e308")
    return int(token.text) if token.text.isdigit() else float(token.text)


def _string(token: Token) -> str:
    def unescape(found: re.Match[str]) -> str:
        if found[1] not in _ESCAPES:
            raise ConditionError("unknown escape", token.column + 1 + found.start(), r"write \\ for a backslash")
        return _ESCAPES[found[1]]

    return re.sub(r"\\(.)", unescape, token.text[1:-1], flags=re.DOTALL)
