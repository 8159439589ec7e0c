"""The limits on payloads, and reading JSON within them."""

from typing import Any

import msgspec

MIB = 2**20
MAX_PAYLOAD_BYTES = 32 * MIB + 64 * 1024
"""32 MiB, and a little for the JSON around it."""
MAX_BODY_BYTES = 44 * MIB
"""Room for the largest payload in base64."""
MAX_NESTING = 100
MAX_CONTAINERS = 2_000_000
"""Arrays and objects. Each takes many times its bytes once it is read, and nothing else runs meanwhile."""

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")


class BadJson(ValueError):
    pass


def read_json(data: bytes) -> Any:
    brackets = _brackets(data) if data.count(b"[") + data.count(b"{") > MAX_NESTING else b""
    if len(brackets) > 2 * MAX_CONTAINERS:
        raise BadJson(f"has more than {MAX_CONTAINERS} arrays and objects; send it as text, or a reference to it")
    try:
        value = msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadJson(f"is not JSON ({error})") from None
    except RecursionError:
        value = None
    else:
        if not _is_too_deep(brackets):
            return value
    raise BadJson(f"nests more than {MAX_NESTING} levels deep; flatten it")


def _brackets(data: bytes) -> bytes:
    """Those outside text, all as square ones. Bytes methods are many times faster than a walk over the value."""
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE)
    return b"".join(structure.replace(b'""', b"").split(b'"')[::2])


def _is_too_deep(brackets: bytes) -> bool:
    for _ in range(MAX_NESTING):
        if not brackets:
            break
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)
