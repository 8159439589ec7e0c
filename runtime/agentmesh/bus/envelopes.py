"""Reading an envelope from a queue, where there may be junk, and judging whether it has waited too long."""

from functools import partial

from agentmesh.bus.connection import persist
from agentmesh.bus.errors import NotFound, Unreadable
from agentmesh.bus.formats import Envelope, decode
from agentmesh.bus.revisions import Revisions
from agentmesh.routing.ids import is_run_id
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin, Step

PAST_DEADLINE = "no replica took the work before the send's deadline"


async def open_envelope(revisions: Revisions, data: bytes, agent: str) -> tuple[Envelope, Plan]:
    """Raises `Unreadable` unless the message is a step for this agent."""
    envelope = decode(data, Envelope)
    origin, step = envelope.state.origin, envelope.state.active.get(envelope.step)
    try:
        plan = await persist(partial(revisions.get, origin.revision))
    except NotFound as error:
        raise Unreadable(str(error)) from None
    if not (step and step.agent == agent and agent in plan.mesh.agents and is_run_id(origin.run)):
        raise Unreadable(f"not a step for {agent}")
    return envelope, plan


def why_overdue(plan: Plan, origin: Origin, step: Step, waited_seconds: float, now: float) -> str:
    limit = plan.agent(step.agent).spec.queue_timeout
    if origin.deadline and now >= origin.deadline:
        return PAST_DEADLINE
    return f"no replica took the work within the queue_timeout of {limit:g} s" if waited_seconds > limit else ""
