"""What is wrong with a mesh: where, what, and a way forward."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from typing import Literal

from agentmesh.routing.values import show
from agentmesh.spec.fields import camel
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.shapes import Shape, shape_of

FieldPath = tuple[str | int, ...]

MAX_PROBLEMS = 100
_LISTED_NAMES = 8


@dataclass(frozen=True)
class Problem:
    path: FieldPath
    """As in a mesh file, such as ("agents", "triage", "can_call", 2, "agent")."""
    message: str
    suggestion: str
    severity: Literal["error", "warning"] = "error"
    code: str = "bad-value"
    """The kind of finding. Codes are stable, so scripts may match on them."""
    file: str | None = None
    line: int | None = None

    @property
    def field(self) -> str:
        """The path as text, such as agents.triage.can_call[2].agent."""
        return "".join(map(_segment, self.path)).removeprefix(".")

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line) if part)

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.place, self.field, f"{self.message}; {self.suggestion}")))

    def in_camel_case(self) -> Problem:
        """The same problem with the fields spelt as in the custom resources."""
        path, shape = [], shape_of(Mesh)
        for key in self.path:
            path.append(camel(key) if key in shape.fields else key)
            shape = shape.at(key)
        if self.code == "unknown-key":
            return replace(self, path=(*path[:-1], *self.path[-1:]))
        return replace(self, path=tuple(path), message=_respelt(self.message), suggestion=_respelt(self.suggestion))


class InvalidMesh(Exception):
    """At least one of the problems is an error."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(str(problem) for problem in self.problems if problem.severity == "error")


def closest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The choice that `word` is probably a misspelling of."""
    by_lower = {choice.lower(): choice for choice in choices}
    return next((by_lower[match] for match in get_close_matches(word[:64].lower(), by_lower, 1, cutoff)), None)


def choose(word: str, choices: Collection[str]) -> str:
    """A suggestion for a word that is none of the choices."""
    if match := closest(word, choices):
        return f"did you mean {show(match)}?"
    return f"choose from {listed(choices)}"


def listed(names: Iterable[str]) -> str:
    every = list(names)
    more = len(every) - _LISTED_NAMES
    return ", ".join(every[:_LISTED_NAMES]) + (f" and {more} more" if more > 0 else "")


def _segment(key: str | int) -> str:
    return f".{key}" if isinstance(key, str) and re.fullmatch(r"[\w$-]{1,64}", key) else f"[{show(key)}]"


def _respelt(text: str) -> str:
    """Messages put field names in backticks."""
    return re.sub(r"(?<=`)\w+(?=[`:])", lambda name: _camel_names().get(name[0], name[0]), text)


@cache
def _camel_names() -> dict[str, str]:
    return {name: camel(name) for name in _field_names(shape_of(Mesh))}


def _field_names(shape: Shape) -> Iterator[str]:
    yield from shape.fields
    for inner in (*shape.fields.values(), *([shape.item] if shape.item else [])):
        yield from _field_names(inner)
