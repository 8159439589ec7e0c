"""The gates as one run meets them. Forks depend on where the run starts, so each start has its own `Flow`."""

from functools import cache, lru_cache
from typing import NamedTuple

from agentmesh.routing.topology import Topology, reach


class Way(NamedTuple):
    """What work at one agent can still bring to one gate."""

    terms: frozenset[str]
    """The terms that it can reach within its lap."""
    leads_in: bool
    """It can bring some arrival, of a term or not, within its lap."""
    renews: bool
    """It can reach the fork, and so begin a later lap."""


class GatePlan:
    def __init__(self, topology: Topology, start: str, name: str) -> None:
        self._topology = topology
        self.name = name
        self.wait_for = topology.gates[name]
        self.terms = frozenset(self.wait_for.terms)
        self.approvals = self.terms & (topology.humans | topology.guarded)
        """Terms that carry a person's say: nothing stands in for them, and only a person waives them."""
        self.fork = _fork(topology, start, name)
        self._before = reach(topology.paths, [start], stop={name}).keys() - {name}
        self.way = lru_cache(maxsize=4096)(self._way)

    def is_only_behind(self, agent: str) -> bool:
        """The agent comes after the target on every path, and leads to no term."""
        return agent not in self._before and not self.way(agent).terms

    def _way(self, agent: str, closed: frozenset[str] = frozenset()) -> Way:
        """`closed` names other gates that have settled this work's lap: their terms get no further."""
        paths, gates = self._topology.paths, self._topology.gates
        if closed:
            paths = {a: tuple(t for t in ts if t not in closed or a not in gates[t].terms) for a, ts in paths.items()}
        ends = {self.fork, self.name}
        onward = [target for target in paths[agent] if target not in ends]
        ahead = reach(paths, onward, stop=ends).keys() | set(paths[agent])
        return Way(self.terms & ((ahead - ends) | {agent}), self.name in ahead, self.fork in ahead)


class Flow:
    def __init__(self, topology: Topology, start: str) -> None:
        self._topology = topology
        reached = reach(topology.paths, [start]) if topology.gates else {}
        self.gates = {name: GatePlan(topology, start, name) for name in topology.gates if name in reached}
        self.laps_begun_by: dict[str, list[str]] = {}
        self.gates_naming: dict[str, list[str]] = {}
        for name, gate in self.gates.items():
            for agent in (gate.fork, name):
                self.laps_begun_by.setdefault(agent, []).append(name)
            for term in gate.terms:
                self.gates_naming.setdefault(term, []).append(name)
        self.gates_absorbing = cache(self._gates_absorbing)

    def _gates_absorbing(self, agent: str) -> tuple[str, ...]:
        """The gates that decide about a failure here. None do, unless every onward path enters one as a term."""
        paths = self._topology.paths
        deciding = set(self.gates)
        while True:
            unabsorbed = {
                a: tuple(t for t in ts if t not in deciding or a not in self.gates[t].terms) for a, ts in paths.items()
            }
            passed = reach(unabsorbed, [agent])
            too_late = {name for name in deciding if name in passed or self.gates[name].fork in passed}
            if not too_late:
                break
            deciding -= too_late
        if not all(paths[a] for a in passed):
            return ()
        return tuple(sorted({target for a in passed for target in paths[a] if target in deciding}))


def _fork(topology: Topology, start: str, target: str) -> str:
    """The last agent that every path from the start to the target passes."""
    before = reach(topology.paths, [start])
    agent = before[target]
    while agent is not None and agent != start:
        if target not in reach(topology.paths, [start], stop={agent}):
            return agent
        agent = before[agent]
    return start
