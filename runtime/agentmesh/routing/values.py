"""JSON values as conditions and yields see them: their types, and short forms that fit a run's log."""

import json
import math
from itertools import islice
from typing import Any

_TYPES: dict[type, str] = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
JSON_TYPES = frozenset(_TYPES.values())
_TEXT_LIMIT = 120
_ITEM_LIMIT = 8
_ITEM_TEXT_LIMIT = 32


def type_of(value: object) -> str:
    """The JSON type, or `other`. A boolean is not a number, and neither is NaN or infinity."""
    if type(value) is float and not math.isfinite(value):
        return "other"
    return _TYPES.get(type(value), "other")


def a(type_name: str) -> str:
    """A type's name as it reads in a sentence."""
    return type_name if type_name == "null" else f"{'an' if type_name[0] in 'aeiou' else 'a'} {type_name}"


def shorten(text: str, limit: int = _TEXT_LIMIT) -> str:
    short = text if len(text) <= limit else text[: limit - 1] + "…"
    # Half a surrogate pair cannot be stored as UTF-8.
    return short if short.isascii() else short.encode(errors="replace").decode()


def clip(value: Any) -> Any:
    """A JSON value of bounded size that resembles `value`."""
    if type(value) is list:
        items = [_clip_item(item) for item in value[:_ITEM_LIMIT]]
        return items if len(value) <= _ITEM_LIMIT else [*items, "…"]
    if type(value) is dict:
        pairs = {str(_clip_item(key)): _clip_item(item) for key, item in islice(value.items(), _ITEM_LIMIT)}
        return pairs if len(value) <= _ITEM_LIMIT else {**pairs, "…": "…"}
    return _clip_item(value, _TEXT_LIMIT)


def show(value: object) -> str:
    """A value as it reads in a message."""
    return shorten(json.dumps(clip(value), ensure_ascii=False))


def _clip_item(value: Any, limit: int = _ITEM_TEXT_LIMIT) -> Any:
    match type_of(value):
        case "string":
            return shorten(value, limit)
        case "array":
            return "[…]" if value else []
        case "object":
            return "{…}" if value else {}
        case "other":
            return shorten(str(value), limit)
        case "number" if type(value) is int and value.bit_length() > 63:
            return f"<a number of {value.bit_length()} bits>"
    return value
