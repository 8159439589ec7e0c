"""The vocabulary of send and publish."""

import secrets
from enum import StrEnum
from typing import Any, Self

from msgspec import Struct

from agentmesh.calls import Outcome as DeliveryStatus
from agentmesh.routing.state import Status as RunStatus
from agentmesh.service.messages import PublishAnswer, SendAnswer

__all__ = ["DeliveryStatus", "RunStatus"]


class _Id(str):
    @classmethod
    def new(cls) -> Self:
        return cls(secrets.token_hex(16))

    @property
    def value(self) -> str:
        return str(self)


class MessageId(_Id):
    """Names one message. Its handler finds it in `context`."""


class CorrelationId(_Id):
    """Shared by all the messages of one piece of work."""


class IdempotencyKey(_Id):
    """A request that is repeated with it gets the first one's result."""


class AgentId(Struct, frozen=True):
    """A recipient. Deliveries with one key are handled in order; without a key, any replica takes them."""

    type: str
    key: str | None = None

    @classmethod
    def from_values(cls, type_value: str, key_value: str | None = None) -> Self:
        return cls(type_value, key_value)


class TopicId(Struct, frozen=True):
    """Subscriptions match the type. Stateful subscribers get the route key as their key."""

    type: str
    source: str = "default"

    @classmethod
    def from_values(cls, type_value: str, route_key: str = "default") -> Self:
        return cls(type_value, route_key)

    @property
    def route_key(self) -> str:
        return self.source


class Topics:
    id = TopicId.from_values


class PayloadFormat(StrEnum):
    JSON = "json"
    PROTOBUF = "protobuf"
    BYTES = "bytes"


class Payload(Struct, frozen=True):
    """Data with its labels. Without a format, it follows from the data: bytes, a protobuf message, or else JSON."""

    data: Any
    format: PayloadFormat | None = None
    schema_name: str | None = None
    content_type: str | None = None


class DeliveryOutcome(SendAnswer):
    """How a send ended. The status is a `RunStatus` only if it has not ended yet. A refused send has no run."""

    status: DeliveryStatus | RunStatus
    retry_after_seconds: float | None = None
    """Set when the mesh was full."""


class PublishAck(PublishAnswer):
    """The deliveries that were stored. It says nothing of how their handlers fare."""
