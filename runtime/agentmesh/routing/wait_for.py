"""A gate's expression: names, AND, OR, brackets, and `name?` for an optional term."""

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass

from agentmesh.routing.tokens import Cursor, ParseError

MAX_LENGTH = 65_536
KEYWORDS = ("and", "or")

_TOKEN = re.compile(r"(?P<word>[A-Za-z][A-Za-z0-9_-]*)|(?P<symbol>\S)")


class WaitForError(ParseError):
    """A `wait_for` that cannot be parsed."""


@dataclass(frozen=True, slots=True)
class Term:
    name: str
    optional: bool


@dataclass(frozen=True, slots=True)
class Group:
    operator: str
    """`and` or `or`."""
    operands: tuple[Expression, ...]


Expression = Term | Group


class WaitFor:
    def __init__(self, text: str, tree: Expression) -> None:
        written = list(_terms(tree))
        self.text = text
        self.tree = tree
        self.terms = tuple(dict.fromkeys(term.name for term in written))
        self.optional = frozenset(term.name for term in written if term.optional)
        self._test = _test(tree)

    def holds(self, arrived: Container[str]) -> bool:
        """An optional term counts as true."""
        return self._test(arrived.__contains__)


def parse_wait_for(spec: str | list[str]) -> WaitFor:
    """A list means AND. Raises WaitForError."""
    if isinstance(spec, str):
        return WaitFor(spec.strip(), _parse(spec))
    trees = [_parse(item) for item in spec or [""]]
    texts = (f"({item})" if isinstance(tree, Group) else item.strip() for item, tree in zip(spec, trees, strict=True))
    return WaitFor(" AND ".join(texts), _grouped("and", trees))


def _parse(text: str) -> Expression:
    cursor = Cursor(text, _TOKEN, WaitForError, MAX_LENGTH)
    tree = _either(cursor)
    if cursor.next.kind != "end":
        raise cursor.unexpected("join names with AND or OR, and put ? only after a name")
    return tree


def _either(cursor: Cursor) -> Expression:
    return _joined(cursor, "or", _both)


def _both(cursor: Cursor) -> Expression:
    return _joined(cursor, "and", _operand)


def _joined(cursor: Cursor, keyword: str, operand: Callable[[Cursor], Expression]) -> Expression:
    operands = [operand(cursor)]
    while cursor.next.text.lower() == keyword:
        cursor.take()
        operands.append(operand(cursor))
    return _grouped(keyword, operands)


def _operand(cursor: Cursor) -> Expression:
    if cursor.accept("("):
        with cursor.nested():
            inner = _either(cursor)
        if not cursor.accept(")"):
            raise cursor.unexpected("join names with AND or OR, and close the bracket with )")
        return inner
    if cursor.next.kind != "word" or cursor.next.text.lower() in KEYWORDS:
        raise cursor.unexpected("an agent's name belongs here, as in a AND (b OR c) AND d?")
    return Term(cursor.take().text, optional=cursor.accept("?") is not None)


def _grouped(operator: str, operands: list[Expression]) -> Expression:
    return Group(operator, tuple(operands)) if len(operands) > 1 else operands[0]


def _terms(node: Expression) -> Iterator[Term]:
    if isinstance(node, Term):
        yield node
    else:
        for operand in node.operands:
            yield from _terms(operand)


def _test(node: Expression) -> Callable[[Callable[[str], bool]], bool]:
    """A group's required names are tested by one call of `all` or `any`, so a wide gate costs no Python loop."""
    if isinstance(node, Term):
        return lambda has: node.optional or has(node.name)
    names = [term.name for term in node.operands if isinstance(term, Term) and not term.optional]
    groups = [_test(group) for group in node.operands if isinstance(group, Group)]
    if node.operator == "and":
        return lambda has: all(map(has, names)) and all(group(has) for group in groups)
    optional = len(names) + len(groups) < len(node.operands)
    return lambda has: optional or any(map(has, names)) or any(group(has) for group in groups)
