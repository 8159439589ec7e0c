"""What the parsers of conditions and gates share: tokens, a cursor over them, and errors that point at a column."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from agentmesh.routing.values import shorten

MAX_NESTING = 32


class ParseError(ValueError):
    """Text that is not in the language. `column` counts characters from 1."""

    def __init__(self, reason: str, column: int, suggestion: str) -> None:
        super().__init__(reason, column, suggestion)
        self.reason, self.column, self.suggestion = reason, column, suggestion

    def __str__(self) -> str:
        return f"{self.reason} at column {self.column}; {self.suggestion}"


class Token(NamedTuple):
    kind: str
    """The name of the pattern's group that matched, or `end`."""
    text: str
    column: int

    def __str__(self) -> str:
        return "end" if self.kind == "end" else f"`{shorten(self.text, 40)}`"


class Cursor:
    """Reads tokens from left to right. The pattern must match every character but white space."""

    def __init__(self, text: str, pattern: re.Pattern[str], error: type[ParseError], max_length: int) -> None:
        if len(text) > max_length:
            raise error(f"the text passes {max_length} characters", max_length + 1, "shorten it")
        self._tokens = (Token(found.lastgroup or "", found[0], found.start() + 1) for found in pattern.finditer(text))
        self._end = Token("end", "", len(text.rstrip()) + 1)
        self._error = error
        self._depth = 0
        self.next = next(self._tokens, self._end)

    def take(self) -> Token:
        token, self.next = self.next, next(self._tokens, self._end)
        return token

    def accept(self, *texts: str) -> Token | None:
        return self.take() if self.next.text in texts else None

    def unexpected(self, suggestion: str) -> ParseError:
        return self._error(f"unexpected {self.next}", self.next.column, suggestion)

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self._error(f"the nesting passes {MAX_NESTING} levels", self.next.column, "flatten the expression")
        yield
        self._depth -= 1
