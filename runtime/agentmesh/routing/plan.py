"""A mesh compiled for running. Each part is compiled once, when it is first needed."""

from functools import cache, lru_cache
from typing import NamedTuple

from agentmesh.routing.conditions import Condition, compile_condition
from agentmesh.routing.flow import Flow
from agentmesh.routing.state import Origin
from agentmesh.routing.topology import Topology
from agentmesh.routing.yields import Contract
from agentmesh.spec.agent import Agent, Kind, Route
from agentmesh.spec.mesh import Mesh


class AgentPlan(NamedTuple):
    spec: Agent
    kind: Kind
    contract: Contract
    routes: tuple[tuple[Route, Condition], ...]
    unskippable: frozenset[str]
    """Targets that learning leaves alone, beside those that a gate requires."""


class Plan:
    """Needs a mesh that the checker has passed."""

    def __init__(self, mesh: Mesh, revision: str = "") -> None:
        self.mesh = mesh
        self.revision = revision
        self.topology = Topology(mesh)
        self.agent = cache(self._agent)
        self.flow = cache(lambda start: Flow(self.topology, start))
        self.gate_requires = lru_cache(maxsize=4096)(self.topology.gate_requires)

    def timeout_seconds(self, origin: Origin, agent: str) -> float:
        """A send's own timeout takes the place of its agent's."""
        return origin.timeout or self.agent(agent).spec.timeout_seconds

    def _agent(self, name: str) -> AgentPlan:
        spec = self.mesh.agents[name]
        return AgentPlan(
            spec=spec,
            kind=spec.kind,
            contract=Contract({"message": "string"} if spec.router else spec.yields),
            routes=tuple((route, compile_condition(route.condition)) for route in spec.can_call),
            unskippable=frozenset(r.agent for r in spec.can_call if r.pinned or r.agent in self.topology.humans),
        )
