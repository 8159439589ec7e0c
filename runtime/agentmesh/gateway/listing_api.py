"""Lists from the index: runs, and what was learned about routes."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from agentmesh.bus.index import Index, OpenRow, Progress, Summary
from agentmesh.bus.streams import token
from agentmesh.routing import learning
from agentmesh.routing.state import State, Status
from agentmesh.service.http import Endpoint, Guard
from agentmesh.service.messages import Id
from agentmesh.service.refusal import Refusal
from agentmesh.service.runs import Runs

_OPEN = (Status.RUNNING, Status.WAITING)


class RunsQuery(Struct, forbid_unknown_fields=True):
    status: Status | None = None
    agent: Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_-]*\Z", max_length=63)] | None = None
    session_id: Id | None = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 50
    cursor: Annotated[str, Meta(pattern=r"^(open-[0-9]{14}-[0-9a-f]+|ended-[0-9]{1,18}-[0-9]{1,18})$")] | None = None


class RunItem(Struct):
    run_id: str
    status: Status
    agent: str
    kind: str
    session_id: str
    started_at: float
    ended_at: float | None
    step_count: int
    error: str | None


class RunList(Struct):
    """Open runs by their starts, then ended ones by their ends, the newest first."""

    items: list[RunItem]
    next: str | None


class RouteItem(Struct):
    source: str
    target: str
    success_ratio: float | None
    samples: int
    skipping: bool
    """Learning now passes over this route where it has a choice."""


class RouteList(Struct):
    items: list[RouteItem]


class _Candidate(NamedTuple):
    run: str
    cursor: str
    ended_at: float | None


class ListingApi:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._index = Index(runs.bus)

    def endpoints(self, guard: Guard) -> list[Endpoint]:
        return [
            Endpoint("GET", "/v1/runs", self.list_runs, guard),
            Endpoint("GET", "/v1/routes", self.list_routes, guard),
            Endpoint("DELETE", "/v1/routes/{source}/{target}", self.reset_route, guard),
        ]

    async def list_runs(self, query: RunsQuery) -> RunList:
        """Runs, filtered and paged."""
        chosen: list[_Candidate] = []
        async with aclosing(self._candidates(await self._index.caught_up(), query)) as candidates:
            async for candidate in candidates:
                chosen.append(candidate)
                if len(chosen) > query.limit:
                    break
        page = chosen[: query.limit]
        positions = await asyncio.gather(*(self._runs.journal.log.position(candidate.run) for candidate in page))
        # A run that was retried is in the index more than once, and one may have moved on since it was indexed.
        items = {
            candidate.run: _item(position.state)
            for candidate, position in zip(page, positions, strict=True)
            if position
            and candidate.ended_at in (None, position.state.ended_at)
            and query.status in (None, position.state.status)
        }
        return RunList(list(items.values()), page[-1].cursor if len(chosen) > query.limit else None)

    async def list_routes(self) -> RouteList:
        """Each route's learned success rate."""
        plan, rates = await self._runs.revisions.current.get(), (await self._index.caught_up()).rates
        routing, items = plan.mesh.manager.routing, []
        for source, targets in plan.topology.routes.items():
            for target in dict.fromkeys((*targets, *rates.get(source, ()))):
                rate = rates.get(source, {}).get(target)
                skipping = (
                    target in targets
                    and routing.mode == "learning"
                    and rate is not None
                    and learning.is_failing(rate, routing)
                    and target not in plan.agent(source).unskippable
                )
                items.append(
                    RouteItem(source, target, rate.ratio if rate else None, rate.samples if rate else 0, skipping)
                )
        return RouteList(items)

    async def reset_route(self, source: str, target: str) -> RouteItem:
        """Forget what was learned about a route."""
        plan = await self._runs.revisions.current.get()
        if not await self._index.forget_rate(source, target) and target not in plan.topology.routes.get(source, ()):
            raise Refusal(404, f"no route from {source[:100]!r} to {target[:100]!r}; GET /v1/routes lists them")
        return RouteItem(source, target, None, 0, False)

    async def _candidates(self, progress: Progress, query: RunsQuery) -> AsyncGenerator[_Candidate, None]:
        part, major, minor = (query.cursor or "open-99999999999999-0").split("-")
        if part == "open" and query.status in (None, *_OPEN):
            for row in await self._open_rows(progress, query):
                if (row.started_ms, row.run) < (major, minor):
                    yield _Candidate(row.run, f"open-{row.started_ms}-{row.run}", None)
        if query.status in _OPEN:
            return
        page, before = (int(major), int(minor)) if part == "ended" else (progress.last_page, 2**63)
        async for number, summaries in self._index.ended(progress, page):
            for summary in reversed(summaries):
                if summary.seq < before and _matches(summary, query):
                    yield _Candidate(summary.run, f"ended-{number}-{summary.seq}", summary.ended_at)

    async def _open_rows(self, progress: Progress, query: RunsQuery) -> list[OpenRow]:
        session = token(query.session_id) if query.session_id else "*"
        rows = await self._index.open_rows(query.status or "*", query.agent or "*", session)
        return sorted(
            {*rows, *(OpenRow.of(summary) for summary in progress.young if _matches(summary, query))}, reverse=True
        )


def _matches(summary: Summary, query: RunsQuery) -> bool:
    return (
        query.status in (None, summary.status)
        and query.agent in (None, summary.agent)
        and query.session_id in (None, summary.session_id or summary.run)
    )


def _item(state: State) -> RunItem:
    origin = state.origin
    return RunItem(
        origin.run,
        state.status,
        origin.agent,
        origin.kind,
        origin.session,
        origin.at,
        state.ended_at,
        state.steps,
        state.error,
    )
