"""The limits on payloads, and reading JSON within them."""

from typing import Any

import msgspec

MIB = 2**20
MAX_PAYLOAD_BYTES = 32 * MIB + 64 * 1024
"""32 MiB, and a little for the JSON around it."""
MAX_BODY_BYTES = 44 * MIB
"""Room for the largest payload in base64."""
MAX_NESTING = 100

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")


class BadJson(ValueError):
    pass


def read_json(data: bytes) -> Any:
    try:
        value = msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadJson(f"is not JSON ({error})") from None
    except RecursionError:
        value = None
    else:
        if not _is_too_deep(data):
            return value
    raise BadJson(f"nests more than {MAX_NESTING} levels deep; flatten it")


def _is_too_deep(data: bytes) -> bool:
    """For valid JSON. Bytes methods do the work, many times faster than a walk over the value."""
    if data.count(b"[") + data.count(b"{") <= MAX_NESTING:
        return False
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE)
    brackets = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    for _ in range(MAX_NESTING):
        brackets = brackets.replace(b"[]", b"")
        if not brackets:
            return False
    return True
