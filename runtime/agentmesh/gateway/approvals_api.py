"""Requests that wait for a person, and their answers."""

import asyncio
import random
import re
import time
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct, json
from msgspec.structs import replace

from agentmesh.bus import blobs
from agentmesh.bus.errors import NotFound, Unreadable
from agentmesh.bus.formats import Envelope, decode
from agentmesh.bus.index import Index
from agentmesh.bus.log import Position
from agentmesh.bus.store import Stored
from agentmesh.bus.streams import Stream
from agentmesh.routing import inputs
from agentmesh.routing.history import steps_of
from agentmesh.routing.ids import RUN_ID_PATTERN
from agentmesh.routing.judge import ACTIONS, Circumstances, answer_problems, judge
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Status, Step
from agentmesh.service.http import Endpoint, Guard
from agentmesh.service.messages import Approval, Id, Request
from agentmesh.service.refusal import Refusal
from agentmesh.service.runs import Runs
from agentmesh.service.sizes import check_size

_ID = re.compile(rf"({RUN_ID_PATTERN})-([0-9]{{1,9}})")
_PAGE_BYTES = 8 * 2**20
"""Large inputs end a page early."""


class Approvals(Struct):
    """The oldest first. `next` is the cursor of the next page, if there is one."""

    items: list[Approval]
    next: str | None


class ApprovalsQuery(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=500)] = 50
    cursor: Annotated[int, Meta(ge=0, le=2**62)] = 0
    run_id: Annotated[str, Meta(pattern=rf"^{RUN_ID_PATTERN}$", max_length=24)] | None = None


class Answer(Request):
    yields: dict[str, Any]
    by: Id = "unnamed"


class Answered(Struct):
    id: str
    run_id: str
    status: Status
    by: str
    answered_at: float


class ApprovalsApi:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._store = runs.bus.store

    def endpoints(self, guard: Guard) -> list[Endpoint]:
        return [
            Endpoint("GET", "/v1/approvals", self.list_approvals, guard),
            Endpoint("GET", "/v1/approvals/{approval_id}", self.get_approval, guard),
            Endpoint("POST", "/v1/approvals/{approval_id}", self.answer_approval, guard),
        ]

    async def list_approvals(self, query: ApprovalsQuery) -> Approvals:
        """The requests that wait for a person."""
        rows, has_more = await self._rows(query)
        positions = await asyncio.gather(*map(self._position_of, rows))
        items, size = [], 0
        for row, found in zip(rows, positions, strict=True):
            if found:
                items.append(await self._describe(*found))
                size += len(json.encode(items[-1].input))
            if size > _PAGE_BYTES and row is not rows[-1]:
                return Approvals(items, str(row.seq))
        return Approvals(items, str(rows[-1].seq) if has_more else None)

    async def get_approval(self, approval_id: str) -> Approval:
        """One request that waits for a person."""
        return await self._describe(*await self._waiting(approval_id))

    async def answer_approval(self, approval_id: str, body: Answer) -> Answered:
        """Answer a request. The first valid answer wins."""
        plan, position, step = await self._waiting(approval_id)
        origin = position.state.origin
        if problems := answer_problems(plan, origin, step, body.yields):
            raise Refusal(422, f"yields: {'; '.join(problems)}")
        rates = (await Index(self._runs.bus).progress())[1].rates
        # A person's own routes never read the caller's context, but those of a step that they proceed past do.
        found = await self._runs.journal.log.results(origin.run, [inputs.VALUES_REF] if origin.has_values else [], {})
        event = judge(
            plan,
            origin,
            step,
            body.yields,
            Circumstances(time.time(), inputs.values_of(origin, found), rates, random.random),
        )
        check_size("yields", len(event.result.output))
        event = replace(event, result=await blobs.stow(self._store, origin.run, event.result), by=body.by)
        if after := await self._runs.submit(position, event):
            return Answered(approval_id, origin.run, after.state.status, body.by, event.at)
        raise await self._too_late(plan, origin.run, step.id)

    async def _rows(self, query: ApprovalsQuery) -> tuple[list[Stored], bool]:
        """Those of one page, and whether there are more."""
        rows, size = list[Stored](), 0
        async for row in self._store.scan(Stream.APPROVALS, f"{query.run_id}.*" if query.run_id else ">", query.cursor):
            if len(rows) == query.limit or size > _PAGE_BYTES:
                return rows, True
            rows.append(row)
            size += len(row.data)
        return rows, False

    async def _waiting(self, approval_id: str) -> tuple[Plan, Position, Step]:
        match = _ID.fullmatch(approval_id)
        if match is None:
            raise Refusal(404, f"no request {approval_id[:100]!r}; GET /v1/approvals lists their ids")
        position = await self._runs.position(match[1])
        plan = await self._runs.revisions.get(position.state.origin.revision)
        step = position.state.active.get(int(match[2]))
        if step is None or step.agent not in plan.topology.humans:
            raise await self._too_late(plan, match[1], int(match[2]))
        return plan, position, step

    async def _too_late(self, plan: Plan, run: str, step_id: int) -> Refusal:
        entries = (entry for _, record in await self._runs.journal.log.read(run) for entry in record.entries)
        step = next((s for s in steps_of(entries) if s.id == step_id and s.agent in plan.topology.humans), None)
        if step is None:
            return Refusal(404, f"step {step_id} of run {run} is no request to a person")
        fate = (
            f"was answered by {step.by}" if step.by else "was canceled" if step.status == "canceled" else "has expired"
        )
        return Refusal(409, f"request {run}-{step_id} {fate}")

    async def _position_of(self, row: Stored) -> tuple[Plan, Position, Step] | None:
        """A crash can leave a row behind its request, so the log has the last word."""
        with suppress(Unreadable, NotFound):
            envelope = decode(row.data, Envelope)
            position = await self._runs.journal.log.position(envelope.state.origin.run)
            if position and (step := position.state.active.get(envelope.step)):
                plan = await self._runs.revisions.get(position.state.origin.revision)
                return plan, position._replace(results=envelope.results), step
            await self._store.delete(Stream.APPROVALS, row.seq)
        return None

    async def _describe(self, plan: Plan, position: Position, step: Step) -> Approval:
        run, agent = position.state.origin.run, plan.agent(step.agent)
        results = await self._runs.journal.log.results(run, step.input.refs, position.results)
        expires_at = step.at + plan.timeout_seconds(position.state.origin, step.agent)
        given = inputs.input_for(step, results)
        return Approval(
            f"{run}-{step.id}", run, step.agent, agent.spec.description, given, _schema(plan, step), step.at, expires_at
        )


def _schema(plan: Plan, step: Step) -> dict[str, Any]:
    """The declared yields, and with no type, whatever else the agent's routes read."""
    agent = plan.agent(step.agent)
    declared = agent.contract.schema["properties"]
    if step.escalation:
        return {
            "type": "object",
            "properties": declared | {"action": {"type": "string", "enum": ACTIONS}},
            "required": ["action"],
        }
    properties = {name: {} for _, condition in agent.routes for name in sorted(condition.names)} | declared
    return {"type": "object", "properties": properties, "required": list(properties)}
