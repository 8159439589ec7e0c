"""Send and publish. A send is a run of one step, and a published event starts a run at each subscriber."""

import time
from typing import Any, NamedTuple

from agentmesh.bus.log import Position
from agentmesh.calls import Outcome
from agentmesh.routing.events import Started
from agentmesh.routing.ids import derived_run_id, traceparent_of
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin, Status, Step
from agentmesh.routing.subscriptions import RoutingPolicy, route_key_affinity
from agentmesh.service.formats import payload_of
from agentmesh.service.messages import Message, PublishAnswer, PublishRequest, SendAnswer, SendRequest
from agentmesh.service.opening import fingerprint, new_run_id
from agentmesh.service.refusal import Refusal
from agentmesh.service.runs import Runs, Waiting
from agentmesh.tasks import in_groups

MAX_CALL_DEPTH = 32
_PUBLISHED_AT_ONCE_BYTES = 4 * 2**20


class Parent(NamedTuple):
    """The step that sends, while it is being worked on."""

    origin: Origin
    step: Step
    deadline: float
    children: set[str]
    """The sends that it is waiting for, which are canceled with it."""


class Sender(NamedTuple):
    agent: str | None = None
    traceparent: str | None = None
    parent: Parent | None = None


class Delivery:
    def __init__(self, runs: Runs, policy: RoutingPolicy = route_key_affinity) -> None:
        self._runs = runs
        self._policy = policy

    async def send(self, request: SendRequest, waiting: Waiting, sender: Sender) -> SendAnswer:
        plan, key = await self._runs.revisions.current.get(), request.idempotency_key
        origin = _send_origin(plan, derived_run_id("send", key) if key else new_run_id(), request, waiting, sender)
        try:
            with self._runs.refusals_counted(plan, [origin]):
                _check_callers(origin)
                started = await self._admitted(plan, [origin], request, key, origin.at)
        except Refusal as refusal:
            assert refusal.outcome
            if refusal.http_status in (413, 429):
                raise
            return SendAnswer(
                refusal.outcome, None, str(refusal), None, request.message_id, request.correlation_id, key
            )
        children = sender.parent.children if sender.parent and origin.parent else set()
        children.add(origin.run)
        position = await self._runs.open(plan, origin, started, waiting)
        if position.state.ended_at:
            children.discard(origin.run)
        return await self._answer(position, key)

    async def publish(self, request: PublishRequest, sender: Sender) -> PublishAnswer:
        """Each run's id follows from the request's, so a repeat after a crash starts only the runs that are missing."""
        plan, key = await self._runs.revisions.current.get(), request.idempotency_key or request.message_id
        message_id = request.message_id or (derived_run_id("event", key) if key else new_run_id())
        shared: dict[str, Any] = _inherited(request, sender) | {"message_id": message_id, "topic": request.topic}
        shared["correlation_id"] = shared["correlation_id"] or message_id
        now, origins = time.time(), []
        for to in self._policy(plan.mesh, request.topic, request.route_key):
            run = derived_run_id("event", key or message_id, to.agent, to.subscription)
            origins.append(Origin(run, plan.revision, to.agent, now, "event", key=to.key, **shared))
        with self._runs.refusals_counted(plan, origins):
            started = await self._admitted(plan, origins, request, key, now)
        # A large payload is stored once for each run: not all of those copies at once.
        at_once = max(1, _PUBLISHED_AT_ONCE_BYTES // (started.input.size + 1))
        await in_groups((self._runs.open(plan, origin, started, Waiting()) for origin in origins), at_once)
        return PublishAnswer(len(origins), message_id, shared["correlation_id"], [origin.run for origin in origins])

    async def _admitted(
        self, plan: Plan, origins: list[Origin], message: Message, key: str | None, now: float
    ) -> Started:
        started = Started(payload_of(message), fingerprint=fingerprint(message) if key else "", at=now)
        if origins:
            await self._runs.admit(plan, origins, repeatable=bool(key), size_bytes=len(origins) * started.input.size)
        return started

    async def _answer(self, position: Position, idempotency_key: str | None) -> SendAnswer:
        state, origin = position.state, position.state.origin
        status: str = state.failures[0].outcome if state.status == Status.FAILED else state.status
        response = None
        if state.status == Status.COMPLETED:
            (result,) = (
                await self._runs.journal.log.results(origin.run, state.result.values(), position.results)
            ).values()
            status, response = Outcome.DELIVERED, result.output
        message_id, correlation_id = origin.message_id or origin.run, origin.correlation_id or origin.run
        return SendAnswer(
            status,
            response,
            state.error,
            origin.run,
            message_id,
            correlation_id,
            idempotency_key,
            origin.at,
            state.ended_at,
        )


def _inherited(message: Message, sender: Sender) -> dict[str, Any]:
    correlation_id, session_id, traceparent = message.correlation_id, message.session_id, sender.traceparent
    if parent := sender.parent:
        session_id = session_id or parent.origin.session_id
        correlation_id = correlation_id or parent.origin.correlation_id or parent.origin.run
        if parent.origin.traceparent and not traceparent:
            traceparent = traceparent_of(parent.origin.traceparent, parent.origin.run, parent.step.id)
    return {
        "sender": sender.agent,
        "session_id": session_id,
        "message_id": message.message_id,
        "correlation_id": correlation_id,
        "format": message.format,
        "schema_name": message.schema_name,
        "content_type": message.content_type,
        "traceparent": traceparent,
    }


def _send_origin(plan: Plan, run: str, request: SendRequest, waiting: Waiting, sender: Sender) -> Origin:
    now, fields = time.time(), _inherited(request, sender)
    deadlines = [now + request.timeout] if request.timeout else []
    # A send that nobody waits for goes its own way.
    if (parent := sender.parent) and waiting.until != "none":
        deadlines.append(parent.deadline)
        fields |= {
            "callers": (*parent.origin.callers, (parent.step.agent, parent.step.key)),
            "parent": parent.origin.run,
        }
    return Origin(
        run,
        plan.revision,
        request.agent,
        now,
        "send",
        key=request.key,
        timeout=request.timeout,
        deadline=min(deadlines, default=None),
        **fields,
    )


def _check_callers(origin: Origin) -> None:
    if not origin.callers:
        return
    chain = " → ".join([*(agent for agent, _ in origin.callers), origin.agent[:100]])
    if (origin.agent, origin.key) in origin.callers:
        raise Refusal(
            409,
            f"agent: the call cycle {chain} would wait for itself; use a route, or wait=none",
            Outcome.POLICY_REJECTED,
        )
    if len(origin.callers) >= MAX_CALL_DEPTH:
        raise Refusal(
            409, f"agent: calls nest at most {MAX_CALL_DEPTH} deep ({chain}); use a route", Outcome.POLICY_REJECTED
        )
