"""NATS keys and tokens (ADR-14), all derived from one root secret.

Nothing is stored for a mesh, so one that is deleted and applied again finds its old account.
"""

import base64
import binascii
import hashlib
import hmac
import json
from dataclasses import dataclass, field
from typing import Any, Literal

from nacl.signing import SigningKey

Claims = dict[str, Any]
Role = Literal["O", "A", "U"]  # operator, account, user

SYSTEM_ACCOUNT = "SYS"
# NATS reads a missing limit as zero.
_USER_LIMITS = {"subs": -1, "data": -1, "payload": -1}
_ACCOUNT_LIMITS = {**_USER_LIMITS, "conn": -1, "leaf": 0, "imports": 0, "exports": 0, "wildcards": True}


@dataclass(frozen=True)
class Key:
    role: Role
    secret: bytes = field(repr=False)

    @property
    def public(self) -> str:
        return _checked(bytes([_letter(self.role) << 3]) + bytes(SigningKey(self.secret).verify_key))

    @property
    def seed(self) -> str:
        return _checked((_letter("S") << 11 | _letter(self.role) << 6).to_bytes(2) + self.secret)

    def sign(self, subject: Key, name: str, nats: Claims, issued_at: int = 1) -> str:
        """A JWT. The same arguments give the same text, so a Secret that holds one never needs rewriting."""
        claims = {"iat": issued_at, "iss": self.public, "sub": subject.public, "name": name, "nats": nats}
        claims["jti"] = hashlib.sha256(json.dumps(claims).encode()).hexdigest()
        parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, claims)
        text = ".".join(_base64url(json.dumps(part).encode()) for part in parts)
        return f"{text}.{_base64url(SigningKey(self.secret).sign(text.encode()).signature)}"


@dataclass(frozen=True)
class Authority:
    """The NATS operator that the chart's servers trust."""

    root: bytes = field(repr=False)

    def key(self, role: Role, name: str) -> Key:
        return Key(role, hmac.digest(self.root, f"{role}/{name}".encode(), "sha256"))

    def account_token(self, account: str, claims: Claims, issued_at: int = 1) -> str:
        return self.key("O", "").sign(self.key("A", account), account, claims, issued_at)

    def credentials(self, account: str) -> str:
        """A credentials file for the account's one user."""
        user = self.key("U", account)
        token = self.key("A", account).sign(user, account, {"type": "user", "version": 2, **_USER_LIMITS})
        return _armored("NATS USER JWT", token) + "\n" + _armored("USER NKEY SEED", user.seed)

    def server_config(self) -> str:
        """Makes a server trust this authority. It holds no private key."""
        operator, system = self.key("O", ""), self.key("A", SYSTEM_ACCOUNT).public
        own = operator.sign(operator, "agentmesh", {"type": "operator", "version": 2, "system_account": system})
        preload = self.account_token(SYSTEM_ACCOUNT, {"type": "account", "version": 2, "limits": _ACCOUNT_LIMITS})
        return f'operator: "{own}"\nsystem_account: "{system}"\nresolver_preload: {{ {system}: "{preload}" }}\n'

    def route_password(self) -> str:
        return "r" + hmac.digest(self.root, b"routes", "sha256").hex()  # the server reads a leading digit as a number


def account_claims(storage_bytes: int) -> Claims:
    storage = {"disk_storage": storage_bytes, "mem_storage": 0, "streams": -1, "consumer": -1}
    return {"type": "account", "version": 2, "limits": _ACCOUNT_LIMITS | storage}


def read_token(token: str) -> Claims:
    claims: Claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    return claims


def _letter(letter: str) -> int:
    return ord(letter) - ord("A")


def _checked(data: bytes) -> str:
    return base64.b32encode(data + binascii.crc_hqx(data, 0).to_bytes(2, "little")).decode().rstrip("=")


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _armored(title: str, text: str) -> str:
    return f"-----BEGIN {title}-----\n{text}\n------END {title}------\n"
