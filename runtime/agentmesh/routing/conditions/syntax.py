"""A condition's syntax tree. Runs of one operator are flat, so only brackets and signs add depth."""

from collections.abc import Iterator
from dataclasses import dataclass

RESPONSE = "calling_agent_response"


@dataclass(frozen=True, slots=True)
class Constant:
    value: str | int | float | bool | None


@dataclass(frozen=True, slots=True)
class Read:
    """`name`, or `name.field`."""

    name: str
    field: str | None = None

    @property
    def path(self) -> str:
        return f"{self.name}.{self.field}" if self.field else self.name

    @property
    def subject(self) -> str | None:
        """The yield or context value that is read. None for the response as a whole."""
        return self.field if self.name == RESPONSE else self.name


@dataclass(frozen=True, slots=True)
class Array:
    operands: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Not:
    operand: Node


@dataclass(frozen=True, slots=True)
class Logic:
    operator: str
    """`and` or `or`."""
    operands: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Comparison:
    """A chain such as `0 <= x < 1`: one operator between each two operands."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Arithmetic:
    """Operators of one precedence, applied from the left. `-x` is `0 - x`."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]


Node = Constant | Read | Array | Not | Logic | Comparison | Arithmetic


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in the order written."""
    yield node
    if isinstance(node, Not):
        yield from walk(node.operand)
    elif not isinstance(node, Constant | Read):
        for operand in node.operands:
            yield from walk(operand)
