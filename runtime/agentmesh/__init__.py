"""Durable teams of AI agents. The SDK's names are imported on first use, so no process pays for what it leaves."""

lazy from agentmesh.sdk.client import AsyncClient, Client
lazy from agentmesh.sdk.errors import DeliveryError, MeshError, UnreadablePayload
lazy from agentmesh.sdk.messaging import (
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
lazy from agentmesh.sdk.records import Run, Session
lazy from agentmesh.sdk.shapers import chain, compose
lazy from agentmesh.sdk.sidecar import mesh_call
lazy from agentmesh.service.messages import Approval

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
