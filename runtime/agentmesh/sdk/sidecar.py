"""What a handler asks of its own sidecar."""

import asyncio
from functools import cache, partial
from typing import Any

from agentmesh.sdk.errors import DeliveryError
from agentmesh.sdk.messaging import AgentId, DeliveryStatus
from agentmesh.sdk.threads import in_thread
lazy from agentmesh.sdk.client import Client


def mesh_call(from_agent: str, to_agent: str | AgentId, data: Any, session_id: str | None = None) -> Any:
    """Send `data` and give the agent's output, or raise `DeliveryError`.

    In async code, await it. In a sync handler, it returns the output itself.
    """
    call = partial(_call, from_agent, to_agent, data, session_id)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return in_thread(call)
    return call()


async def ask_model() -> dict[str, Any]:
    """The model's answer for the step in progress."""
    answer: dict[str, Any] = await in_thread(lambda: _client().request("POST", "/v1/model"))
    return answer


def _call(from_agent: str, to_agent: str | AgentId, data: Any, session_id: str | None) -> Any:
    outcome = _client().send_message(data, to_agent, session_id=session_id)
    if outcome.status != DeliveryStatus.DELIVERED:
        name = to_agent.type if isinstance(to_agent, AgentId) else to_agent
        why = outcome.error or "a call does not wait for a person, so use a route"
        raise DeliveryError(f"{from_agent} → {name}: {outcome.status}: {why}", outcome)
    return outcome.response


@cache
def _client() -> Client:
    """One for the process. It is the sync one, because an async one would be bound to a single event loop."""
    return Client()
