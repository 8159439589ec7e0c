"""A mesh compiled for running. Each part is compiled once, when it is first needed."""

from functools import cache
from typing import NamedTuple

from agentmesh.routing.conditions import Condition, compile_condition
from agentmesh.routing.flow import Flow
from agentmesh.routing.topology import Topology, reach
from agentmesh.routing.yields import Contract
from agentmesh.spec.agent import Agent, Kind, Route
from agentmesh.spec.mesh import Mesh


class AgentPlan(NamedTuple):
    spec: Agent
    kind: Kind
    contract: Contract
    routes: tuple[tuple[Route, Condition], ...]
    unskippable: frozenset[str]
    """Targets that learning leaves alone."""


class Plan:
    """Needs a mesh that the checker has passed."""

    def __init__(self, mesh: Mesh, revision: str = "") -> None:
        self.mesh = mesh
        self.revision = revision
        self.topology = Topology(mesh)
        self.agent = cache(self._agent)
        self.flow = cache(lambda start: Flow(self.topology, start))

    def _agent(self, name: str) -> AgentPlan:
        spec = self.mesh.agents[name]
        return AgentPlan(
            spec=spec,
            kind=spec.kind,
            contract=Contract({"message": "string"} if spec.router else spec.yields),
            routes=tuple((route, compile_condition(route.condition)) for route in spec.can_call),
            unskippable=frozenset(
                route.agent
                for route in spec.can_call
                if route.pinned or route.agent in self.topology.humans or self._gate_requires(name, route.agent)
            ),
        )

    def _gate_requires(self, source: str, target: str) -> bool:
        """Without this route, some gate that the source's other work may open could not hold."""
        routes, gates = self.topology.routes, self.topology.gates
        if target in gates and not gates[target].holds(set(gates[target].terms) - {source}):
            return True
        if not gates:
            return False
        cut = {**routes, source: tuple(other for other in routes[source] if other != target)}
        lost = reach(routes, [source]).keys() - reach(cut, [source]).keys()
        fed_from_elsewhere = {name: gate for name, gate in gates.items() if not lost.issuperset(gate.terms)}
        return any(not gate.holds(set(gate.terms) - lost) for gate in fed_from_elsewhere.values())
