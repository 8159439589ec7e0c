"""Durable teams of AI agents. The SDK's names are imported on first use, so no process pays for what it leaves."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AgentId",
    "Approval",
    "AsyncClient",
    "Client",
    "CorrelationId",
    "DeliveryError",
    "DeliveryOutcome",
    "DeliveryStatus",
    "IdempotencyKey",
    "MeshError",
    "MessageId",
    "Payload",
    "PayloadFormat",
    "PublishAck",
    "Run",
    "RunStatus",
    "Session",
    "TopicId",
    "Topics",
    "UnreadablePayload",
    "chain",
    "compose",
    "mesh_call",
]

if TYPE_CHECKING:
    from agentmesh.sdk.client import AsyncClient, Client
    from agentmesh.sdk.errors import DeliveryError, MeshError, UnreadablePayload
    from agentmesh.sdk.messaging import (
        AgentId,
        CorrelationId,
        DeliveryOutcome,
        DeliveryStatus,
        IdempotencyKey,
        MessageId,
        Payload,
        PayloadFormat,
        PublishAck,
        RunStatus,
        TopicId,
        Topics,
    )
    from agentmesh.sdk.records import Run, Session
    from agentmesh.sdk.shapers import chain, compose
    from agentmesh.sdk.sidecar import mesh_call
    from agentmesh.service.messages import Approval
else:

    def __getattr__(name):
        # The client comes last: it alone imports an HTTP library.
        for module in ("messaging", "errors", "records", "shapers", "sidecar", "client") if name in __all__ else ():
            if found := getattr(import_module(f"agentmesh.sdk.{module}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'agentmesh' has no attribute {name!r}")
