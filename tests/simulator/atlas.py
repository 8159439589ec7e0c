"""Facts about a mesh's graph, worked out from the rules' wording. It shares no code with the engine."""

from functools import cache

from tests.simulator.meshes import ENTRY


def holds(expression, arrived):
    if isinstance(expression, str):
        return expression.endswith("?") or expression in arrived
    operator, left, right = expression
    if operator == "AND":
        return holds(left, arrived) and holds(right, arrived)
    return holds(left, arrived) or holds(right, arrived)


def _leaves(expression):
    return [expression] if isinstance(expression, str) else _leaves(expression[1]) + _leaves(expression[2])


def _closure(edges, starts, unpassable=()):
    """The starts, and all that they lead to without passing certain agents."""
    found = set(starts)
    while more := {target for agent in found if agent not in unpassable for target in edges[agent]} - found:
        found |= more
    return found


class Atlas:
    def __init__(self, sketch):
        agents = sketch.mesh.agents
        self.gates = sketch.gates
        self.terms = {name: {leaf.rstrip("?") for leaf in _leaves(gate)} for name, gate in self.gates.items()}
        self.optional = {name: {t[:-1] for t in _leaves(gate) if t.endswith("?")} for name, gate in self.gates.items()}
        self.humans = {name for name, agent in agents.items() if agent.agent_type}
        self.routes = {name: [route.agent for route in agent.can_call] for name, agent in agents.items()}
        self.rosters = {name: agent.router.agents for name, agent in agents.items() if agent.router}
        self.guarded = _closure(self.routes, [ENTRY]) - self._unattended()
        self.narratable = {
            name: [other for other in agents if other != name and other not in self.guarded]
            for name, agent in agents.items()
            if agent.narration
        }
        self.paths = {a: {*self.routes[a], *self.rosters.get(a, ()), *self.narratable.get(a, ())} for a in agents}
        self.fork = {name: self._fork(name) for name in self.gates}
        self.laps_begun_by = {a: [name for name in self.gates if a in (name, self.fork[name])] for a in agents}
        self.ahead = {name: _closure(self.paths, self.paths[name]) for name in agents}
        self.within_lap = cache(self._within_lap)
        self.surely_ahead = cache(self._surely_ahead)

    def _unattended(self):
        started = {ENTRY}
        while True:
            answered = started - self.humans
            called = {target for agent in answered for target in self.routes[agent]}
            more = {name for name in called if name not in self.gates or holds(self.gates[name], answered)} - started
            if not more:
                return started
            started |= more

    def _fork(self, target):
        def is_passed(agent, on_the_way_to):
            return on_the_way_to not in _closure(self.paths, [ENTRY], unpassable={agent})

        passed = [agent for agent in self.paths if agent != target and is_passed(agent, target)]
        return next(last for last in passed if all(agent == last or is_passed(agent, last) for agent in passed))

    def _within_lap(self, gate, agent):
        """The terms that the agent can reach without passing the fork or the target."""
        ends = {gate, self.fork[gate]}
        return self.terms[gate] & ((_closure(self.paths, self.paths[agent], ends) - ends) | {agent})

    def _surely_ahead(self, gate, agent):
        """Those that it can reach by routes, with no gate to stop it."""
        ends = {self.fork[gate], *self.gates}
        return self.terms[gate] & ((_closure(self.routes, self.routes[agent], ends) - ends) | {agent})
