"""The shape of a mesh: who can reach whom, where runs enter, and who stands behind a person."""

from collections.abc import Collection, Container, Iterable, Mapping
from functools import cached_property

from agentmesh.routing.wait_for import WaitFor, parse_wait_for
from agentmesh.spec.mesh import Mesh

Edges = Mapping[str, tuple[str, ...]]


def reach(edges: Edges, starts: Iterable[str], stop: Container[str] = ()) -> dict[str, str | None]:
    """Every agent that the starts lead to, themselves included, each with the one before it on a shortest path.

    An agent in `stop` is reached but not passed, unless it is a start.
    """
    before: dict[str, str | None] = dict.fromkeys(starts)
    frontier = list(before)
    for agent in frontier:
        for target in edges.get(agent, ()):
            if target not in before:
                before[target] = agent
                if target not in stop:
                    frontier.append(target)
    return before


class Topology:
    """Needs a mesh whose `wait_for` expressions parse. Unknown targets are left out: the checker reports them."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        agents = mesh.agents
        self.routes: dict[str, tuple[str, ...]] = {
            name: tuple(dict.fromkeys(route.agent for route in agent.can_call if route.agent in agents))
            for name, agent in agents.items()
        }
        self.rosters: dict[str, tuple[str, ...]] = {
            name: tuple(member for member in agent.router.agents if member in agents) if agent.router else ()
            for name, agent in agents.items()
        }
        self.gates: dict[str, WaitFor] = {
            name: parse_wait_for(agent.wait_for) for name, agent in agents.items() if agent.wait_for
        }
        self.humans = frozenset(name for name, agent in agents.items() if agent.agent_type)

    @cached_property
    def entry(self) -> str | None:
        if self._mesh.entry or len(self.routes) == 1:
            return self._mesh.entry or next(iter(self.routes))
        onward = {name: (*targets, *self.rosters[name]) for name, targets in self.routes.items()}
        called = {target for targets in onward.values() for target in targets}
        uncalled = [name for name in onward if name not in called]
        found = [name for name in uncalled if onward[name]] or [n for n in uncalled if self._mesh.agents[n].narration]
        return found[0] if len(found) == 1 else None

    @cached_property
    def paths(self) -> dict[str, tuple[str, ...]]:
        """Every way that work can pass: routes, rosters, and narration's possible targets."""
        return {
            name: tuple(dict.fromkeys((*targets, *self.rosters[name], *self.narration_targets(name))))
            for name, targets in self.routes.items()
        }

    @cached_property
    def guarded(self) -> frozenset[str]:
        """Agents that cannot start without a person. Where the entry does not lead, the other ways in are judged."""
        if not self.humans:
            return frozenset()
        entries = [self.entry] if self.entry in self.routes else []
        from_entry = reach(self.routes, entries).keys()
        elsewhere = self.routes.keys() - from_entry
        return frozenset(
            (from_entry - self.startable(entries, self.humans))
            | (elsewhere - self.startable(self._ways_in(elsewhere), self.humans))
        )

    def narration_targets(self, narrator: str) -> tuple[str, ...]:
        if not self._mesh.agents[narrator].narration:
            return ()
        return tuple(name for name in self.routes if name != narrator and name not in self.guarded)

    def startable(self, roots: Iterable[str], without: Container[str] = frozenset()) -> set[str]:
        """The agents that routes and gates can start from the roots, if those in `without` never answer."""
        started = set(roots)
        frontier = list(started)
        answered: set[str] = set()
        for agent in frontier:
            if agent in without:
                continue
            answered.add(agent)
            for target in self.routes[agent]:
                gate = self.gates.get(target)
                if target not in started and (gate is None or gate.holds(answered)):
                    started.add(target)
                    frontier.append(target)
        return started

    def paths_stopping_at(self, gates: Collection[str]) -> Edges:
        """The paths, less those by which a term enters one of these gates."""
        if not gates:
            return self.paths
        paths = dict(self.paths)
        for name in gates:
            for term in self.gates[name].terms:
                paths[term] = tuple(target for target in paths[term] if target != name)
        return paths

    def gate_requires(self, source: str, targets: Collection[str]) -> bool:
        """Without the source's routes to these targets, a gate that other work may open could not hold."""
        if not self.gates:
            return False
        cut = {**self.routes, source: tuple(other for other in self.routes[source] if other not in targets)}
        lost = reach(self.routes, [source]).keys() - reach(cut, [source]).keys()
        for name, gate in self.gates.items():
            left = set(gate.terms) - lost - ({source} if name in targets else set())
            if (left or name in targets) and not gate.holds(left):
                return True
        return False

    def _ways_in(self, agents: set[str]) -> list[str]:
        """Those that nothing leads to, but for a loop of their own."""
        reached = {agent: reach(self.routes, [agent]) for agent in agents}
        return [a for a in agents if all(b in reached[a] for b in agents if a in reached[b])]
