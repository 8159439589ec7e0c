"""What the client reads from a mesh."""

from typing import Any

from msgspec import Struct

from agentmesh.service.messages import RunAnswer, SessionAnswer


class Run(RunAnswer):
    """Only a run that was read has its input and steps."""

    input: Any = None
    steps: list[dict[str, Any]] = []


class Session(SessionAnswer):
    """Its first input, and each agent's latest yields."""


class Approval(Struct):
    """A request that waits for a person."""

    id: str
    run_id: str
    agent: str
    description: str
    input: Any
    schema: dict[str, Any]
    """The JSON Schema of an answer's `yields`."""
    asked_at: float
    expires_at: float
