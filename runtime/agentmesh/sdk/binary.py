"""Bytes and protobuf messages on a wire that is JSON. Protobuf is recognised by its methods, and never imported."""

from base64 import b64decode, b64encode
from typing import Any

from agentmesh.sdk.errors import UnreadablePayload
from agentmesh.sdk.messaging import Payload, PayloadFormat

BYTES = "$bytes"
"""An output is a JSON object, so a binary one is `{"$bytes": base64}`."""


def fields_of(value: Any) -> dict[str, Any]:
    """A payload as the fields of a send or a publish."""
    payload = value if isinstance(value, Payload) else Payload(value)
    data, found, schema_name = payload.data, PayloadFormat.JSON, payload.schema_name
    if _is_message(data):
        found, schema_name = PayloadFormat.PROTOBUF, schema_name or data.DESCRIPTOR.full_name
    elif _is_bytes(data):
        found = PayloadFormat.BYTES
    return {
        "payload": data if found == PayloadFormat.JSON else _as_text(data),
        "format": payload.format or found,
        "schema_name": schema_name,
        "content_type": payload.content_type,
    }


def packed(output: Any) -> Any:
    return {BYTES: _as_text(output)} if _is_bytes(output) or _is_message(output) else output


def unpacked(output: Any) -> Any:
    return b64decode(output[BYTES]) if type(output) is dict and len(output) == 1 and BYTES in output else output


def input_from(input_data: Any, context: dict[str, Any], message_type: Any) -> Any:
    """What a handler is given: JSON as it is, and binary data as bytes or as the message that it asks for."""
    try:
        is_binary = context.get("format") in (PayloadFormat.BYTES, PayloadFormat.PROTOBUF)
        data = b64decode(input_data) if is_binary else unpacked(input_data)
    except (ValueError, TypeError) as error:
        raise UnreadablePayload(f"the payload is not base64 text: {error}") from None
    return _parsed(data, context.get("schema_name"), message_type) if message_type else data


def is_message_type(annotation: Any) -> bool:
    return hasattr(annotation, "FromString") and hasattr(annotation, "DESCRIPTOR")


def _parsed(data: Any, schema_name: str | None, message_type: Any) -> Any:
    wanted = message_type.DESCRIPTOR.full_name
    if not isinstance(data, bytes) or schema_name not in (None, wanted):
        raise UnreadablePayload(f"the handler takes a {wanted} in protobuf, but was sent {schema_name or 'JSON'}")
    try:
        return message_type.FromString(data)
    except Exception as error:
        raise UnreadablePayload(f"the payload is no {wanted}: {error}") from None


def _is_bytes(value: Any) -> bool:
    return isinstance(value, bytes | bytearray | memoryview)


def _is_message(value: Any) -> bool:
    return hasattr(value, "SerializeToString")


def _as_text(data: Any) -> str:
    return b64encode(data.SerializeToString() if _is_message(data) else data).decode()
