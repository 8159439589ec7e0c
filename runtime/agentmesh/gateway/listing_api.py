"""Lists of runs and of sessions, filtered and paged."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from msgspec import Meta, Struct

from agentmesh.bus.index import Index
from agentmesh.gateway.catalog import CURSOR_PATTERN, Candidate, Catalog, Filter, Place
from agentmesh.routing.state import State, Status
from agentmesh.service.http import Endpoint, Guard
from agentmesh.service.messages import Id
from agentmesh.service.runs import Runs

# It goes into a subject, so `$` will not do: it lets a line break through.
_AgentName = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_-]*(?![\s\S])", max_length=63)]


class ListQuery(Struct, forbid_unknown_fields=True):
    status: Status | None = None
    agent: _AgentName | None = None
    limit: Annotated[int, Meta(ge=1, le=500)] = 50
    cursor: Annotated[str, Meta(pattern=CURSOR_PATTERN)] | None = None

    @property
    def after(self) -> Place | None:
        return Place.parse(self.cursor) if self.cursor else None

    @property
    def since(self) -> int | None:
        return self.after.since if self.after else None


class RunsQuery(ListQuery):
    session_id: Id | None = None


class RunItem(Struct):
    """`agent` is where the run began."""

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
    """Open runs by their starts, then ended ones by their ends, the newest first. `next` is the next page's cursor."""

    items: list[RunItem]
    next: str | None


class SessionItem(Struct):
    session_id: str
    newest_run: RunItem


class SessionList(Struct):
    """In the order of their newest runs."""

    items: list[SessionItem]
    next: str | None


_Listed = AsyncGenerator[tuple[Candidate, RunItem]]


class ListingApi:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._catalog = Catalog(Index(runs.bus))

    def endpoints(self, guard: Guard) -> list[Endpoint]:
        return [
            Endpoint("GET", "/v1/runs", self.list_runs, guard),
            Endpoint("GET", "/v1/sessions", self.list_sessions, guard),
        ]

    async def list_runs(self, query: RunsQuery) -> RunList:
        """Runs, filtered and paged."""
        walk = self._catalog.walk(Filter(query.status, query.agent, query.session_id), query.since, query.after)
        return RunList(*await _page(self._read(walk, query), query.limit))

    async def list_sessions(self, query: ListQuery) -> SessionList:
        """The sessions that runs have named, each with the newest of its runs that matches the filters."""
        items, cursor = await _page(self._first_of_each_session(query), query.limit)
        return SessionList([SessionItem(item.session_id, item) for item in items], cursor)

    async def _first_of_each_session(self, query: ListQuery) -> _Listed:
        """It walks from the top whatever the cursor, to know the sessions of the earlier pages."""
        wanted, after, seen = Filter(query.status, query.agent, in_session=True), query.after, set[str]()

        async def unseen() -> AsyncGenerator[Candidate]:
            async with aclosing(self._catalog.walk(wanted, query.since, None)) as walk:
                async for candidate in walk:
                    if after and candidate.place >= after:
                        seen.add(candidate.session_token)
                    elif candidate.session_token not in seen:
                        yield candidate

        async with aclosing(self._read(unseen(), query)) as listed:
            async for candidate, item in listed:
                if candidate.session_token not in seen:
                    seen.add(candidate.session_token)
                    yield candidate, item

    async def _read(self, candidates: AsyncGenerator[Candidate], query: ListQuery) -> _Listed:
        """Those that the log confirms. A run that was retried is in the index once for each of its ends."""
        async with aclosing(candidates):
            while some := await _take(candidates, query.limit + 1):
                positions = await asyncio.gather(*(self._runs.journal.log.position(c.run) for c in some))
                for candidate, position in zip(some, positions, strict=True):
                    if (
                        position
                        and candidate.ended_at in (None, position.state.ended_at)
                        and query.status in (None, position.state.status)
                    ):
                        yield candidate, _item_of(position.state)


async def _page(listed: _Listed, limit: int) -> tuple[list[RunItem], str | None]:
    """With a cursor only if there is a next page."""
    items: list[RunItem] = []
    last: Place | None = None
    async with aclosing(listed):
        async for candidate, item in listed:
            if len(items) == limit:
                return items, str(last)
            items.append(item)
            last = candidate.place
    return items, None


async def _take(candidates: AsyncGenerator[Candidate], count: int) -> list[Candidate]:
    taken: list[Candidate] = []
    while len(taken) < count and (candidate := await anext(candidates, None)):
        taken.append(candidate)
    return taken


def _item_of(state: State) -> RunItem:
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
