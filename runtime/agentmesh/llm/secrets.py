"""Keys come from the environment, go into one header, and are struck from whatever comes back."""

import os
from dataclasses import dataclass, field
from typing import Self

from agentmesh.calls import CallFailed
from agentmesh.spec.fields import Credential

_PLACEHOLDER_CHARS = 11


@dataclass(frozen=True)
class Secret:
    value: str = field(default="", repr=False)

    @classmethod
    def read(cls, credential: Credential) -> Self:
        value = os.environ.get(credential.env, "").strip()  # A Secret made from a file ends in a newline.
        if not (value.isascii() and value.isprintable()):
            raise CallFailed(f"${credential.env} holds a character that no key has; copy the key again")
        return cls(value)

    @classmethod
    def required(cls, credential: Credential | None, setting: str, url: str) -> Self:
        """A token need not be named, but one that is must be set."""
        token = cls.read(credential) if credential else cls()
        if credential and not token.value:
            raise CallFailed(f"{setting}: ${credential.env} is not set; put the token for {url} there")
        return token

    def strike(self, error: str) -> str:
        return error.replace(self.value, "[key]") if self.value else error

    def strike_from_answer(self, answer: str) -> str:
        """Local servers take any word for a key, such as `ollama`. An answer may use that word."""
        return self.strike(answer) if len(self.value) > _PLACEHOLDER_CHARS else answer
