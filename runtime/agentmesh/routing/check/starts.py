"""The ways to start an agent other than by a route. None of them may pass a gate or a person."""

from collections.abc import Iterator

from agentmesh.routing.topology import Topology, reach
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import FieldPath, Problem


def start_problems(mesh: Mesh, topology: Topology) -> Iterator[Problem]:
    if topology.entry in topology.gates:
        path = ("entry",) if mesh.entry else ("agents", topology.entry, "wait_for")
        yield from _closed(path, topology.entry, "runs cannot begin there", topology)
    if manager := mesh.manager.escalate_to:
        yield from _closed(("manager", "escalate_to"), manager, "escalations cannot start it", topology)
    for name, agent in mesh.agents.items():
        if agent.subscriptions:
            yield from _closed(("agents", name, "subscriptions"), name, "events cannot start it", topology)
        if agent.router:
            yield from _roster(("agents", name, "router", "agents"), agent.router.agents, mesh, topology)


def ways_in(mesh: Mesh, topology: Topology) -> list[str]:
    """The agents at which work can begin without a route."""
    routed = {target for targets in topology.routes.values() for target in targets}
    rostered = {member for roster in topology.rosters.values() for member in roster}
    named = {topology.entry, mesh.manager.escalate_to, *rostered}
    ungated = [name for name in mesh.agents if name not in topology.gates]
    roots = [name for name in ungated if name in named or name not in routed or mesh.agents[name].subscriptions]
    # A request may name any agent of a loop that nothing leads into.
    reached = reach(topology.routes, roots)
    return roots + [name for name in ungated if name not in reached]


def _closed(path: FieldPath, name: str, consequence: str, topology: Topology) -> Iterator[Problem]:
    if name in topology.gates:
        suggestion = "use an agent without `wait_for`"
        yield Problem(path, f"{name} has a gate, so {consequence}", suggestion, code="gated-start")
    elif name in topology.guarded:
        suggestion = "use an agent that comes before the human one"
        yield Problem(path, f"{name} runs only after a person, so {consequence}", suggestion, code="guarded-start")


def _roster(path: FieldPath, members: list[str], mesh: Mesh, topology: Topology) -> Iterator[Problem]:
    for index, name in enumerate(members):
        place, member = (*path, index), mesh.agents[name]
        if name in members[:index]:
            yield Problem(place, f"{name} is in the roster twice", "remove one", code="bad-roster")
        elif member.router:
            yield Problem(place, f"{name} is a router", "list its agents here instead", code="bad-roster")
        else:
            yield from _closed(place, name, "a router cannot start it", topology)
            if not member.description.strip():
                suggestion = f"give {name} a `description`: the model chooses by it"
                yield Problem(place, f"{name} is not described", suggestion, code="bad-roster")
