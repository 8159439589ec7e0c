"""Flow that runs, but probably not as its author meant."""

from collections.abc import Iterator

from agentmesh.routing.check.cases import one_always_matches
from agentmesh.routing.check.expressions import Conditions
from agentmesh.routing.check.starts import ways_in
from agentmesh.routing.topology import Topology, reach
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import FieldPath, Problem, listed


def flow_problems(mesh: Mesh, topology: Topology, conditions: Conditions) -> Iterator[Problem]:
    yield from _unreachable(mesh, topology)
    yield from _bypasses(mesh, topology)
    yield from _endless_loops(mesh, topology, conditions)
    if mesh.manager.routing.mode == "learning":
        yield from _skippable(mesh, topology, conditions)


def _unreachable(mesh: Mesh, topology: Topology) -> Iterator[Problem]:
    """Without an entry, requests name their agent, so any can be reached."""
    if not topology.entry:
        return
    named = (topology.entry, mesh.manager.escalate_to)
    reached = reach(
        topology.paths, [name for name, agent in mesh.agents.items() if name in named or agent.subscriptions]
    )
    for name in mesh.agents:
        if name not in reached:
            suggestion = "add a route to it or remove it, unless it is only called directly"
            message = f"no route leads from {topology.entry} to {name}"
            yield Problem(("agents", name), message, suggestion, "warning", "unreachable")


def _bypasses(mesh: Mesh, topology: Topology) -> Iterator[Problem]:
    if not topology.humans:
        return
    roots = [topology.entry] if topology.entry else ways_in(mesh, topology)
    unattended = topology.startable(roots, topology.humans) - topology.humans
    approved = {target for human in topology.humans for target in topology.routes[human]}
    for target in sorted((approved & unattended) - set(roots)):
        # A person who sends work back to an earlier agent does not guard it.
        before = reach(topology.routes, roots, stop={target})
        guards = sorted(human for human in topology.humans if human in before and target in topology.routes[human])
        for sender in before if guards else ():
            if sender in unattended and sender != target and target in topology.routes[sender]:
                message = f"this route reaches {target} without {listed(guards)}, so {target} can run with no approval"
                suggestion = f"if it always needs one, route through {guards[0]} or require that in its `wait_for`"
                yield Problem(_route(mesh, sender, target), message, suggestion, "warning", "bypasses-human")


def _endless_loops(mesh: Mesh, topology: Topology, conditions: Conditions) -> Iterator[Problem]:
    """Every matching route is taken, so a route out of a loop does not end it: only a false condition does."""
    trapped = _trapped(mesh, topology, conditions)
    inner = {name: tuple(target for target in topology.routes[name] if target in trapped) for name in trapped}
    explained: set[str] = set()
    for start in (name for name in mesh.agents if name in trapped):
        trail, agent = [], start
        while agent not in explained:
            explained.add(agent)
            trail.append(agent)
            agent = inner[agent][0]
        if agent in trail:
            loop = listed(trail[trail.index(agent) :])
            message = f"the loop through {loop} has no way out, so a run fails at `max_steps` ({mesh.max_steps})"
            suggestion = "give one of its routes a condition that can be false"
            yield Problem(_route(mesh, trail[-1], agent), message, suggestion, "warning", "endless-loop")


def _trapped(mesh: Mesh, topology: Topology, conditions: Conditions) -> set[str]:
    """The largest set of agents of which each, whatever it yields, hands on to another of the set."""
    senders: dict[str, list[str]] = {name: [] for name in mesh.agents}
    for name, targets in topology.routes.items():
        for target in targets:
            senders[target].append(name)
    trapped, doubtful = set(mesh.agents), dict.fromkeys(mesh.agents)
    while doubtful:
        name, _ = doubtful.popitem()
        onward = [condition for target, routes in conditions[name].items() if target in trapped for condition in routes]
        if not onward or not one_always_matches(onward, mesh.agents[name].yields):
            trapped.remove(name)
            # Senders go to the back, so that a wide fork is judged once and not once for each branch.
            doubtful = {**dict.fromkeys(sender for sender in senders[name] if sender in trapped), **doubtful}
    return trapped


def _skippable(mesh: Mesh, topology: Topology, conditions: Conditions) -> Iterator[Problem]:
    for name, agent in mesh.agents.items():
        if len(topology.routes[name]) < 2:  # Learning never skips every route.
            continue
        kept = {route.agent for route in agent.can_call if route.pinned} | topology.humans
        for target, routes in conditions[name].items():
            unconditional = any(not route.names and route.evaluate({}).matched for route in routes)
            if unconditional and target not in kept and not topology.gate_requires(name, frozenset({target})):
                message = f"this route has no condition, but learning skips it when {target} keeps failing"
                suggestion = "write `pinned: true` if it must always run"
                yield Problem(_route(mesh, name, target), message, suggestion, "warning", "may-be-skipped")


def _route(mesh: Mesh, sender: str, target: str) -> FieldPath:
    targets = [route.agent for route in mesh.agents[sender].can_call]
    return ("agents", sender, "can_call", targets.index(target))
