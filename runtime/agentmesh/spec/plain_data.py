"""Nodes as the plain data that the models validate.

In a mesh file, a bare scalar means what its field calls for: `condition: false` is a condition and `no` is a name.
Custom resources also pass through kubectl, which knows no fields, so what it would read otherwise is refused.
"""

import re
from typing import Any

from agentmesh.routing.values import show
from agentmesh.spec.agent import Route
from agentmesh.spec.documents import Node
from agentmesh.spec.problems import FieldPath, Problem
from agentmesh.spec.shapes import Shape

_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_KUBECTL_BOOLEANS = {
    spelling: meaning
    for words, meaning in ((("y", "yes", "on", "true"), True), (("n", "no", "off", "false"), False))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,300}")
_OCTAL = re.compile(r"0o?[0-7]{1,22}")
_FLOAT = re.compile(r"[-+]?([0-9]{1,200}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_TEXT = Shape(frozenset({str}))
_VARIABLE = Shape(frozenset({dict}), {"name": _TEXT, "value": _TEXT})


class Reader:
    """Reads the mesh file's spelling."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []

    def read(self, node: Node, shape: Shape, path: FieldPath = ()) -> Any:
        if isinstance(node.value, list):
            item = _VARIABLE if _is_env(path) else shape.at(0)
            return [self.read(member, item, (*path, index)) for index, member in enumerate(node.value)]
        if isinstance(node.value, dict):
            # A field that is left empty is not set, as on Kubernetes.
            members = ((key, member) for key, member in node.value.items() if not _is_unset(member, key, shape))
            return {
                self._key(node.keys[key], path): self.read(member, shape.at(key), (*path, key))
                for key, member in members
            }
        if _is_null(node):
            return {} if shape.fields else None
        return self._scalar(node, shape, path)

    def _key(self, key: Node, path: FieldPath) -> str:
        return key.text()

    def _scalar(self, node: Node, shape: Shape, path: FieldPath) -> Any:
        if Route in shape.types:
            return {"agent": node.value}
        if not node.bare or str in shape.types:
            return node.value
        # In a pod's settings, 0440 is a file mode.
        return _bare_value(node.text(), octal=not shape.types)


class ResourceReader(Reader):
    """Reads the custom resources' spelling, as kubectl does."""

    def _key(self, key: Node, path: FieldPath) -> str:
        if key.bare and key.value in _KUBECTL_BOOLEANS:
            self._ask_for_quotes(key, (*path, key.text()), f"the key {show(key.value)} as a boolean")
        return key.text()

    def _scalar(self, node: Node, shape: Shape, path: FieldPath) -> Any:
        text = node.text()
        if not node.bare:
            return text
        value = _KUBECTL_BOOLEANS[text] if text in _KUBECTL_BOOLEANS else _bare_value(text, octal=True)
        surprising = type(value) is bool and text not in _BOOLEANS and bool not in shape.types
        if surprising or (str in shape.types and type(value) is not str):
            self._ask_for_quotes(node, path, f"this as a {'boolean' if type(value) is bool else 'number'}")
        return value

    def _ask_for_quotes(self, node: Node, path: FieldPath, reading: str) -> None:
        self.problems.append(
            Problem(path, f"kubectl reads {reading}", "put it in quotes", code="needs-quotes", line=node.line)
        )


def _is_env(path: FieldPath) -> bool:
    """An agent's `env`, or a container's in a pod template. Kubernetes takes only text as a value there."""
    return path[-1:] == ("env",) and "yields" not in path


def _is_null(node: Node) -> bool:
    return node.bare and node.value in _NULLS


def _is_unset(node: Node, key: str, parent: Shape) -> bool:
    return _is_null(node) and parent.field_name(key) is not None


def _bare_value(text: str, *, octal: bool) -> str | int | float | bool:
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if octal and _OCTAL.fullmatch(text):
        return int(text, 8)
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text
