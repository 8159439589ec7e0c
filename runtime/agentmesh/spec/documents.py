"""YAML or JSON as a tree of nodes that know their lines.

The tree is built from libyaml's events, so nothing recurses on the input, an alias is weighed before it is expanded,
and scalars stay as they were typed: `plain_data` decides what they mean.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from agentmesh.routing.values import show
from agentmesh.spec.problems import MAX_PROBLEMS, FieldPath, InvalidMesh, Problem

MAX_BYTES = 8 * 2**20
MAX_VALUES = 250_000
MAX_DEPTH = 48

_QUOTE = "check the indentation, brackets and quotes; put text in quotes if it has `: ` or starts with a symbol"
_NO_BREAK_SPACE = ("this line has a no-break space, as text copied from a web page does", "retype its spaces")
_SLIPS = (
    (rb"[ -]*\t(?!\s*[\"\]}])", "this line is indented with a tab, which YAML does not allow", "indent with spaces"),
    (rb"\s*```", "this line is a Markdown fence", "remove it, and the one that closes it"),
    (rb"\s*/[/*]", "this is not a comment in YAML or JSON", "remove it, or start it with #"),
    (rb"[ \w-]*:?\xc2\xa0", *_NO_BREAK_SPACE),
)


@dataclass(slots=True)
class Node:
    value: str | list[Node] | dict[str, Node]
    line: int
    bare: bool = False
    """A scalar without quotes."""
    keys: dict[str, Node] = field(default_factory=dict)
    """A mapping's keys as they were written."""
    count: int = 1
    chars: int = 0
    depth: int = 0
    """With `count` and `chars`, the node's size once its aliases are expanded."""

    def child(self, key: str | int) -> Node | None:
        if isinstance(self.value, dict):
            return self.value.get(str(key))
        return self.value[key] if isinstance(self.value, list) and key in range(len(self.value)) else None  # type: ignore[index]

    def text(self, *path: str) -> str:
        """The scalar at a path, or an empty text."""
        if not path:
            return self.value if isinstance(self.value, str) else ""
        inner = self.child(path[0])
        return inner.text(*path[1:]) if inner else ""

    def line_of(self, path: FieldPath) -> int:
        """The line of the last part of the path that is there."""
        node, line = self, self.line
        for key in path:
            if (inner := node.child(key)) is None:
                break
            node, line = inner, node.keys.get(str(key), inner).line
        return line


def read_documents(data: bytes) -> list[Node]:
    """The documents that are not empty. Raises InvalidMesh."""
    if len(data) > MAX_BYTES:
        raise _refusal(None, f"the file is larger than {MAX_BYTES >> 20} MiB", "split the mesh", "too-large")
    builder = _Builder()
    try:
        for event in yaml.parse(data, yaml.CSafeLoader):
            builder.add(event)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise _refusal(line, f"this is not UTF-8 text ({error.reason})", "save the file as UTF-8") from None
    if builder.duplicates:
        raise InvalidMesh(builder.duplicates[:MAX_PROBLEMS])
    return [document for document in builder.documents if document.value != ""]


def json_as_yaml(data: bytes) -> bytes:
    """JSON is YAML but for one thing: it escapes a character such as an emoji in two halves."""

    def join(found: re.Match[bytes]) -> bytes:
        if not found[1]:
            return found[0]
        return rb"\U%08x" % (0x10000 + ((int(found[1], 16) & 0x3FF) << 10) + (int(found[2], 16) & 0x3FF))

    return re.sub(rb"\\\\|\\u((?i:d[89ab][0-9a-f]{2}))\\u((?i:d[c-f][0-9a-f]{2}))", join, data)


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet. A mapping's members are its keys and values in turn."""

    start: Any
    members: list[Node] = field(default_factory=list)

    @property
    def position(self) -> str | int:
        if isinstance(self.start, yaml.SequenceStartEvent):
            return len(self.members)
        return self.members[-1].text() if self.members else ""


class _Builder:
    def __init__(self) -> None:
        self.documents: list[Node] = []
        self.duplicates: list[Problem] = []
        self._open: list[_Open] = []
        self._anchors: dict[str, Node] = {}
        self._count = self._chars = 0

    def add(self, event: Any) -> None:
        line = event.start_mark.line + 1
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise _refusal(line, "a value that starts with ! is a YAML tag", "put it in quotes; to negate, write `not`")
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value, line, bare=not event.style and not event.tag, chars=len(event.value))
            self._weigh(node, line)
            self._place(node, event.anchor)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _refusal(line, "no anchor ends before this alias", "put text that starts with * in quotes")
            self._weigh(self._anchors[event.anchor], line)
            self._place(self._anchors[event.anchor], None)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._weigh(Node([], line, depth=1), line)
            self._open.append(_Open(event))
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = self._open.pop()
            self._place(self._collection(ended), ended.start.anchor)

    def _weigh(self, node: Node, line: int) -> None:
        self._count += node.count
        self._chars += node.chars
        if len(self._open) + node.depth > MAX_DEPTH:
            raise _refusal(line, f"the nesting passes {MAX_DEPTH} levels", "flatten it", "too-large")
        if self._count > MAX_VALUES or self._chars > MAX_BYTES:
            message = f"with its aliases expanded, the file passes {MAX_VALUES:,} values or {MAX_BYTES >> 20} MiB"
            raise _refusal(line, message, "use fewer aliases, or split the mesh", "too-large")

    def _place(self, node: Node, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = node
        (self._open[-1].members if self._open else self.documents).append(node)

    def _collection(self, ended: _Open) -> Node:
        node = Node(ended.members, ended.start.start_mark.line + 1, depth=1)
        for member in ended.members:
            node.count += member.count
            node.chars += member.chars
            node.depth = max(node.depth, member.depth + 1)
        if isinstance(ended.start, yaml.MappingStartEvent):
            node.value, node.keys = self._mapping(ended.members)
        return node

    def _mapping(self, members: list[Node]) -> tuple[dict[str, Node], dict[str, Node]]:
        values: dict[str, Node] = {}
        keys: dict[str, Node] = {}
        for key, value in zip(members[::2], members[1::2], strict=True):
            if not isinstance(key.value, str):
                raise _refusal(key.line, "a key must be text", "put text that starts with { or [ in quotes")
            if key.bare and "\N{NO-BREAK SPACE}" in key.value:
                raise _refusal(key.line, *_NO_BREAK_SPACE)
            if key.value in keys:
                self._note_duplicate(key, keys[key.value])
            values[key.value], keys[key.value] = value, key
        if "<<" in keys and keys["<<"].bare:
            _merge(values.pop("<<"), values, keys)
        return values, keys

    def _note_duplicate(self, key: Node, first: Node) -> None:
        if len(self.duplicates) < MAX_PROBLEMS:
            path = (*(outer.position for outer in self._open), key.text())
            message = f"the key {show(key.value)} is already on line {first.line}"
            self.duplicates.append(
                Problem(path, message, "merge the two, or rename one", code="duplicate-key", line=key.line)
            )


def _merge(source: Node, values: dict[str, Node], keys: dict[str, Node]) -> None:
    for mapping in source.value if isinstance(source.value, list) else [source]:
        if not isinstance(mapping.value, dict):
            raise _refusal(source.line, "<< merges only mappings", "write <<: *name for a mapping marked &name")
        for name, value in mapping.value.items():
            values.setdefault(name, value)
            keys.setdefault(name, mapping.keys[name])


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes) -> InvalidMesh:
    """The parser's words only: its excerpt of the line might hold a secret."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    # A stray character often shows as an error only a line or two later.
    nearby = list(enumerate(data.splitlines()[:line], start=1))[-3:]
    for number, text in reversed(nearby):
        for pattern, message, suggestion in _SLIPS:
            if re.match(pattern, text):
                return _refusal(number, message, suggestion)
    began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    return _refusal(line, f"this is not valid YAML or JSON: {error.problem}{began}", _QUOTE)


def _refusal(line: int | None, message: str, suggestion: str, code: str = "syntax") -> InvalidMesh:
    return InvalidMesh([Problem((), message, suggestion, code=code, line=line)])
