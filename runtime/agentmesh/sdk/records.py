"""What the client reads from a mesh."""

from typing import Any

from msgspec import Struct

from agentmesh.sdk.messaging import RunStatus


class Run(Struct, frozen=True):
    run_id: str
    status: RunStatus
    reply: dict[str, Any] | None
    result: dict[str, Any]
    error: str | None
    session_id: str
    input: Any = None
    steps: list[dict[str, Any]] = []
    """Only a run that was read has its input and steps."""


class Session(Struct, frozen=True):
    session_id: str
    input: Any
    agents: dict[str, Any]
    """Each agent's latest yields."""


class Approval(Struct, frozen=True):
    """A request that waits for a person."""

    id: str
    run_id: str
    agent: str
    description: str
    input: Any
    schema: dict[str, Any]
    asked_at: float
    expires_at: float
