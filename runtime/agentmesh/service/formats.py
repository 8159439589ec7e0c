"""Checks that a payload is what its format says."""

import base64
import binascii

from agentmesh.calls import Outcome
from agentmesh.routing.events import Result
from agentmesh.routing.judge import result_of
from agentmesh.service.messages import Message
from agentmesh.service.refusal import Refusal
from agentmesh.service.sizes import check_size, sized

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 3: 0, 4: 0, 5: 4}
_CHECKED_FIELDS = 10_000
"""The check runs in the event loop, so it looks no further than this. The agent has the last word, with a 415."""


def payload_of(message: Message) -> Result:
    if message.format == "json":
        return sized("payload", message.payload)
    try:
        data = base64.b64decode(message.payload, validate=True)
    except binascii.Error, TypeError, ValueError:
        raise _not_as_said(f"in the format {message.format}, it must be base64 text") from None
    check_size("payload", len(data))
    if message.format == "protobuf" and not _is_protobuf(data):
        raise _not_as_said("it is not in protobuf's wire format; send it as `bytes`, or encode it again")
    return result_of(message.payload)


def _not_as_said(why: str) -> Refusal:
    return Refusal(422, f"payload: {why}", Outcome.SERIALIZATION_ERROR)


def _is_protobuf(data: bytes) -> bool:
    at = 0
    try:
        for _ in range(_CHECKED_FIELDS):
            if at >= len(data):
                break
            tag, at = _varint(data, at)
            if tag < 8:
                return False
            if tag & 7 in (_VARINT, _LENGTH_DELIMITED):
                number, at = _varint(data, at)
                at += number if tag & 7 == _LENGTH_DELIMITED else 0
            else:
                at += _FIXED_BYTES[tag & 7]
    except LookupError:
        return False
    return at <= len(data)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            return value, at + place + 1
    raise IndexError("a varint has at most 10 bytes")
