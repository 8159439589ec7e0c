"""The gates as one run meets them. Forks depend on where the run starts, so each start has its own `Flow`."""

from collections.abc import Mapping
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
    def __init__(self, topology: Topology, start: str, name: str, forks: Mapping[str, str], has_laps: bool) -> None:
        self._topology = topology
        self._forks = forks
        self._before = reach(topology.paths, [start], stop={name}).keys() - {name}
        self.name = name
        self.fork = forks[name]
        self.has_laps = has_laps
        """Work can come in more than one lap. If not, the gate need keep nothing for the next."""
        self.wait_for = topology.gates[name]
        self.terms = frozenset(self.wait_for.terms)
        self.approvals = self.terms & (topology.humans | topology.guarded)
        """Terms that carry a person's say: nothing stands in for them, and only a person waives them."""
        self.way = lru_cache(maxsize=4096)(self._way)

    def is_only_behind(self, agent: str) -> bool:
        """The agent comes after the target on every path, and leads to no term."""
        return agent not in self._before and not self.way(agent).terms

    def _way(self, agent: str, closed: frozenset[str] = frozenset()) -> Way:
        """`closed` names other gates that have settled this work's lap: their terms get no further."""
        paths, ends = self._topology.paths_stopping_at(closed), {self.fork, self.name}
        ahead = reach(paths, (target for target in paths[agent] if target not in ends), ends).keys() | paths[agent]
        passed = ahead - ends
        if renewed := {gate for gate in closed if self._forks[gate] in passed}:
            return self._way(agent, closed - renewed)
        return Way(self.terms & (passed | {agent}), self.name in ahead, self.fork in ahead)


class Flow:
    def __init__(self, topology: Topology, start: str) -> None:
        self._topology = topology
        self._start = start
        self._before = reach(topology.paths, [start]) if topology.gates else {}
        self._senders: dict[str, list[str]] = {name: [] for name in self._before}
        for sender in self._before:
            for target in topology.paths[sender]:
                self._senders[target].append(sender)
        self._forks = {name: self._fork(name) for name in topology.gates if name in self._before}
        self._has_laps: dict[str, bool] = {}
        for name in filter(self._forks.__contains__, self._before):  # Nearest first: each asks about those before it.
            self._has_laps[name] = self._is_on_a_loop(name) or self._can_run_twice(self._forks[name])
        self.gates = {name: GatePlan(topology, start, name, self._forks, self._has_laps[name]) for name in self._forks}
        self.laps_begun_by: dict[str, list[str]] = {}
        self.may_stand_in_at: dict[str, list[str]] = {}
        for name, gate in self.gates.items():
            for agent in (gate.fork, name):
                self.laps_begun_by.setdefault(agent, []).append(name)
            for term in gate.terms - gate.approvals if gate.has_laps else ():
                self.may_stand_in_at.setdefault(term, []).append(name)
        self.gates_absorbing = cache(self._gates_absorbing)

    def _fork(self, target: str) -> str:
        """The last agent that every path from the start to the target passes."""
        agent = self._before[target]
        while agent is not None and agent != self._start:
            if target not in reach(self._topology.paths, [self._start], stop={agent}):
                return agent
            agent = self._before[agent]
        return self._start

    def _is_on_a_loop(self, agent: str) -> bool:
        return agent in reach(self._topology.paths, self._topology.paths[agent])

    def _can_run_twice(self, agent: str) -> bool:
        gates, rosters = self._topology.gates, self._topology.rosters
        while agent != self._start:
            senders = self._senders[agent]
            if agent in gates and set(senders).issubset(gates[agent].terms):
                return self._has_laps[agent]
            if len(senders) > 1 or agent in rosters[senders[0]]:
                return True
            agent = senders[0]
        return bool(self._senders[agent])

    def _gates_absorbing(self, agent: str) -> tuple[str, ...]:
        """The gates that decide about a failure here. None do, unless every onward path enters one as a term."""
        paths, deciding = self._topology.paths, set(self.gates)
        while True:
            passed = reach(self._topology.paths_stopping_at(deciding), [agent])
            too_late = {name for name in deciding if name in passed or self.gates[name].fork in passed}
            if not too_late:
                break
            deciding -= too_late
        if not all(paths[name] for name in passed):
            return ()
        return tuple(sorted({target for name in passed for target in paths[name] if target in deciding}))
