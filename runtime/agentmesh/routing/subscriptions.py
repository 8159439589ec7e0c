"""Who gets a published event. The policy is one function, so another can take its place."""

from collections.abc import Callable
from typing import NamedTuple

from agentmesh.spec.agent import Subscription
from agentmesh.spec.mesh import Mesh


class Recipient(NamedTuple):
    agent: str
    key: str | None
    """None: any replica takes it, and no instance is reused."""
    subscription: str = ""
    """Tells one agent's stateless deliveries apart."""


RoutingPolicy = Callable[[Mesh, str, str], list[Recipient]]
"""From a mesh, a topic and a route key to the recipients, in the order of delivery."""


def route_key_affinity(mesh: Mesh, topic: str, route_key: str) -> list[Recipient]:
    """A stateful subscriber gets one delivery, under the route key. A stateless one gets one for each subscription."""
    recipients = {
        Recipient(name, route_key) if s.mode == "stateful" else Recipient(name, None, f"{s.kind}:{s.topic}")
        for name, agent in mesh.agents.items()
        for s in agent.subscriptions
        if _matches(s, topic)
    }
    return sorted(recipients, key=lambda recipient: (recipient.agent, recipient.subscription))


def _matches(subscription: Subscription, topic: str) -> bool:
    return topic == subscription.topic if subscription.kind == "exact" else topic.startswith(subscription.topic)
