"""The mesh as a graph, with what was learned about its routes. Prompts, addresses and credentials stay out."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from agentmesh.bus.index import Index
from agentmesh.bus.streams import Stream
from agentmesh.routing import learning
from agentmesh.routing.plan import Plan
from agentmesh.service.http import Endpoint, Guard
from agentmesh.service.refusal import Refusal
from agentmesh.service.runs import Runs
from agentmesh.spec.agent import Kind

_Rates = dict[str, dict[str, learning.Rate]]


class MeshQuery(Struct, forbid_unknown_fields=True):
    revision: Annotated[str, Meta(max_length=64, description="Default: the current one.")] = ""


class RouteItem(Struct):
    """With `skipping`, learning now passes over the route where it has a choice."""

    source: str
    target: str
    success_ratio: float | None
    samples: int
    skipping: bool


class RouteList(Struct):
    items: list[RouteItem]


class MeshRoute(Struct):
    agent: str
    condition: str
    call_immediately: bool


class MeshAgent(Struct):
    """`queue_depth` counts the steps that wait or are in progress. A person has no queue."""

    name: str
    kind: Kind
    description: str
    yields: dict[str, Any]
    can_call: list[MeshRoute]
    roster: tuple[str, ...]
    wait_for: str | None
    guarded: bool
    narrates: bool
    topics: list[str]
    queue_depth: int | None


class MeshGraph(Struct):
    """Rates and counts are the present ones, whichever the revision."""

    name: str
    description: str
    revision: str
    entry: str | None
    escalate_to: str | None
    agents: list[MeshAgent]
    routes: list[RouteItem]
    approvals_waiting: int


class MeshApi:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._index = Index(runs.bus)

    def endpoints(self, guard: Guard) -> list[Endpoint]:
        return [
            Endpoint("GET", "/v1/mesh", self.get_mesh, guard),
            Endpoint("GET", "/v1/routes", self.list_routes, guard),
            Endpoint("DELETE", "/v1/routes/{source}/{target}", self.reset_route, guard),
        ]

    async def get_mesh(self, query: MeshQuery) -> MeshGraph:
        """The agents, their routes and gates, the learned rates and the queue depths."""
        revisions = self._runs.revisions
        plan = await (revisions.get(query.revision) if query.revision else revisions.current.get())
        rates, load = (await self._index.caught_up(1.0)).rates, await self._runs.admission.load.refresh()
        return MeshGraph(
            name=plan.mesh.name,
            description=plan.mesh.description,
            revision=plan.revision,
            entry=plan.topology.entry,
            escalate_to=plan.mesh.manager.escalate_to,
            agents=[_agent(plan, name, load.depths[name]) for name in plan.mesh.agents],
            routes=_routes(plan, rates),
            approvals_waiting=(await self._runs.bus.store.state(Stream.APPROVALS))["messages"],
        )

    async def list_routes(self) -> RouteList:
        """Each route's learned success rate."""
        return RouteList(_routes(await self._runs.revisions.current.get(), (await self._index.caught_up()).rates))

    async def reset_route(self, source: str, target: str) -> RouteItem:
        """Forget what was learned about a route."""
        plan = await self._runs.revisions.current.get()
        if not await self._index.forget_rate(source, target) and target not in plan.topology.routes.get(source, ()):
            raise Refusal(404, f"no route from {source[:100]!r} to {target[:100]!r}; GET /v1/routes lists them")
        return RouteItem(source, target, None, 0, False)


def _agent(plan: Plan, name: str, depth: int) -> MeshAgent:
    spec, topology = plan.mesh.agents[name], plan.topology
    return MeshAgent(
        name=name,
        kind=spec.kind,
        description=spec.description,
        yields=spec.yields,
        can_call=[MeshRoute(route.agent, route.condition, route.call_immediately) for route in spec.can_call],
        roster=topology.rosters[name],
        wait_for=topology.gates[name].text if name in topology.gates else None,
        guarded=name in topology.guarded,
        narrates=bool(spec.narration),
        topics=[subscription.topic for subscription in spec.subscriptions],
        queue_depth=None if name in topology.humans else depth,
    )


def _routes(plan: Plan, rates: _Rates) -> list[RouteItem]:
    """The declared routes, and those that narration or a router has taken."""
    return [
        _route(plan, source, target, rates.get(source, {}).get(target))
        for source, targets in plan.topology.routes.items()
        for target in dict.fromkeys((*targets, *rates.get(source, ())))
    ]


def _route(plan: Plan, source: str, target: str, rate: learning.Rate | None) -> RouteItem:
    if rate is None:
        return RouteItem(source, target, None, 0, False)
    routing = plan.mesh.manager.routing
    skipping = (
        routing.mode == "learning"
        and learning.is_failing(rate, routing)
        and target in plan.topology.routes[source]
        and target not in plan.agent(source).unskippable
        and not plan.gate_requires(source, frozenset({target}))
    )
    return RouteItem(source, target, rate.ratio, rate.samples, skipping)
