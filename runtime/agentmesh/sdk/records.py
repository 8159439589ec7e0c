"""What the client reads from a mesh."""

from typing import Any

from agentmesh.service.messages import RunAnswer, SessionAnswer


class Run(RunAnswer):
    """Only a run that was read has its input and steps."""

    input: Any = None
    steps: list[dict[str, Any]] = []


class Session(SessionAnswer):
    """Its first input, and each agent's latest yields."""
