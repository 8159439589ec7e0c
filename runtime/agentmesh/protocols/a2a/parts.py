"""JSON values as the parts of a message, and back.

A data part is a protobuf value: its numbers are doubles, its depth is limited, and the SDK converts it slowly. So a
value that it would change, or hold up, travels as JSON text with the media type that says so.
"""

from collections.abc import Sequence
from typing import Any

from a2a.helpers import new_data_part
from a2a.types import Part
from google.protobuf.json_format import MessageToDict
from msgspec import json

from agentmesh.payloads import read_json

JSON = "application/json"
TEXT = "text/plain"
MAX_VALUES, MAX_DEPTH, MAX_INTEGER = 20_000, 25, 2**53
ENVELOPE_DEPTH = 5
"""How deep a part's data lies in a request."""
_IS_JSON = "agentmesh.dev/json"
"""In a text part's metadata, for A2A 0.3, where text has no media type."""
_HOLDERS_OF_PARTS = {"params", "result", "task", "status", "message", "artifacts", "history"}


def part_of(value: Any) -> Part:
    match value:
        case {"text": str(text)} if len(value) == 1:
            return Part(text=text)
        case _ if fits(value):
            return new_data_part(value, JSON)
    return Part(text=json.encode(value).decode(), media_type=JSON, metadata={_IS_JSON: True})


def text_part_of(value: Any) -> Part:
    """For an agent that takes only text."""
    text = value["text"] if isinstance(value, dict) and value.keys() == {"text"} else value
    return Part(text=text if isinstance(text, str) else json.encode(value).decode())


def value_of(parts: Sequence[Part]) -> Any:
    """A lone data part as it is. Otherwise the fields of all objects, with `text`, `files` and other `data`."""
    data = [_data_in(part) for part in parts if _is_data(part)]
    if len(parts) == len(data) == 1:
        return data[0]
    others = {
        "text": "\n".join(part.text for part in parts if part.HasField("text") and not _is_data(part)),
        "files": [_file_in(part) for part in parts if part.HasField("url") or part.HasField("raw")],
        "data": [value for value in data if not isinstance(value, dict)],
    }
    fields = {name: value for found in data if isinstance(found, dict) for name, value in found.items()}
    for name, value in others.items():
        while value and name in fields:
            name += "_"
        fields |= {name: value} if value else {}
    return fields


def plain(message: Any) -> Any:
    """A protobuf value or struct as JSON, with 7.0 as 7 again."""
    return _with_integers(MessageToDict(message))


def fits(value: Any, max_depth: int = MAX_DEPTH, max_values: int = MAX_VALUES) -> bool:
    """Whether protobuf carries the value exactly, and soon."""
    level, room = [value], max_values
    for _ in range(max_depth):
        containers = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        room -= sum(map(len, containers))
        if room < 0 or any(type(item) is int and abs(item) > MAX_INTEGER for item in level):
            return False
        level = [item for container in containers for item in container]
        if not level:
            return True
    return False


def protect_data(document: Any) -> None:
    """Before the SDK reads a request or an answer, turn each data part in it that does not fit into JSON text."""
    for key, value in document.items() if isinstance(document, dict) else ():
        for item in value if isinstance(value, list) else [value]:
            if key in _HOLDERS_OF_PARTS:
                protect_data(item)
            elif key == "parts" and isinstance(item, dict) and not fits(item.get("data")):
                item.update(text=json.encode(item.pop("data")).decode(), metadata={_IS_JSON: True})
                item.update({"kind": "text"} if "kind" in item else {})


def _is_data(part: Part) -> bool:
    return part.HasField("data") or (part.HasField("text") and (part.media_type == JSON or _IS_JSON in part.metadata))


def _data_in(part: Part) -> Any:
    return plain(part.data) if part.HasField("data") else read_json(part.text.encode())


def _file_in(part: Part) -> dict[str, Any]:
    return MessageToDict(part, preserving_proto_field_name=True)  # type: ignore[no-any-return]


def _with_integers(value: Any) -> Any:
    match value:
        case dict():
            return {name: _with_integers(item) for name, item in value.items()}
        case list():
            return [_with_integers(item) for item in value]
        case float() if value.is_integer() and abs(value) <= MAX_INTEGER:
            return int(value)
    return value
