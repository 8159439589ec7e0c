"""Gates that wait for what lies behind them, for separate runs or for exclusive branches, or that open too soon."""

from collections.abc import Iterator

from agentmesh.routing.check.cases import any_matches, cases
from agentmesh.routing.check.expressions import Conditions
from agentmesh.routing.check.starts import ways_in
from agentmesh.routing.check.types import Yields
from agentmesh.routing.conditions import Condition
from agentmesh.routing.flow import Flow
from agentmesh.routing.topology import Topology, reach
from agentmesh.routing.wait_for import WaitFor
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import Problem, listed

Branch = tuple[str, str]
"""The routes from one agent to another."""


def gate_problems(mesh: Mesh, topology: Topology, conditions: Conditions) -> Iterator[Problem]:
    if not topology.gates:
        return
    roots = ways_in(mesh, topology)
    started = topology.startable(roots)
    yield from _deadlocks(topology, started)
    yield from _separate_runs(mesh, topology, roots, [name for name in topology.gates if name in started])
    needs = _needed_branches(topology, roots)
    for name in topology.gates:
        if name in started:
            yield from _exclusive(mesh, topology, conditions, name, needs)
    yield from _early_passes(mesh, topology, conditions)


def _deadlocks(topology: Topology, started: set[str]) -> Iterator[Problem]:
    for name, gate in topology.gates.items():
        if name in started:
            continue
        # A gate that only lies behind a deadlock is not at fault.
        behind = reach(topology.routes, [name]).keys() - started
        if not gate.holds(set(gate.terms) - behind):
            stuck = listed(term for term in gate.terms if term in behind)
            message = f"the gate can never open: it waits for {stuck}, which can only run after {name}"
            suggestion = "a loop needs no gate; remove `wait_for`, or join the way back with OR"
            yield Problem(("agents", name, "wait_for"), message, suggestion, code="gate-deadlock")


def _separate_runs(mesh: Mesh, topology: Topology, roots: list[str], gates: list[str]) -> Iterator[Problem]:
    if any(agent.narration for agent in mesh.agents.values()):
        return
    rostered = [member for roster in topology.rosters.values() for member in roster]
    startable = set().union(*(topology.startable([root, *rostered]) for root in roots))
    for name in gates:
        if name not in startable and (gate := topology.gates[name]).holds(startable):
            message = f"the gate can never open: no one run leads to {listed(gate.terms)}"
            suggestion = "route to them from one agent, or join them with OR"
            yield Problem(("agents", name, "wait_for"), message, suggestion, "warning", "gate-never-opens")


def _needed_branches(topology: Topology, roots: list[str]) -> dict[str, frozenset[Branch]]:
    """For each agent, the branches that every way to it takes."""
    needs: dict[str, frozenset[Branch]] = dict.fromkeys(roots, frozenset())
    changed = list(roots)
    for sender in changed:
        forks = len(topology.routes[sender]) > 1
        for target in topology.routes[sender]:
            this_way = needs[sender] | {(sender, target)} if forks else needs[sender]
            if target not in needs or not needs[target] <= this_way:
                needs[target] = needs.get(target, this_way) & this_way
                changed.append(target)
    return needs


def _exclusive(
    mesh: Mesh, topology: Topology, conditions: Conditions, name: str, needs: dict[str, frozenset[Branch]]
) -> Iterator[Problem]:
    gate = topology.gates[name]
    ways = {term: needs[term] | {(term, name)} for term in gate.terms if term in needs}
    shared = needs[name]
    forks: dict[str, dict[str, str]] = {}
    for term, way in ways.items():
        for sender, target in way - shared:
            forks.setdefault(sender, {})[term] = target
    for sender, branches in sorted(forks.items()):
        if len(set(branches.values())) < 2 or _can_hold(gate, branches, conditions[sender], mesh.agents[sender].yields):
            continue
        # In a loop, each lap may take one of the branches.
        if sender not in reach(topology.routes, topology.routes[sender]):
            message = (
                f"the gate needs {listed(branches)}, but the conditions of {sender} never take those ways together"
            )
            suggestion = "join them with OR, or mark them optional with ?"
            yield Problem(("agents", name, "wait_for"), message, suggestion, "warning", "gate-exclusive")
            return


def _can_hold(gate: WaitFor, branches: dict[str, str], routes: dict[str, list[Condition]], yields: Yields) -> bool:
    """Whether one output of a fork can satisfy the gate. `branches` has the target that each term depends on."""
    scopes = cases((condition for target in set(branches.values()) for condition in routes[target]), yields)
    return scopes is None or any(
        gate.holds({term for term in gate.terms if term not in branches or any_matches(routes[branches[term]], scope)})
        for scope in scopes
    )


def _early_passes(mesh: Mesh, topology: Topology, conditions: Conditions) -> Iterator[Problem]:
    """A loop that passes neither a gate nor its fork stays in one lap, and a gate fires once a lap."""
    routes = topology.routes
    looping = [
        (name, term)
        for name, gate in topology.gates.items()
        for term in gate.terms
        if term in reach(routes, set(routes[term]) - {name}, stop={name})
    ]
    plans = Flow(topology, topology.entry).gates if looping and topology.entry else {}
    for name, term in looping:
        if name not in plans or term in (ends := {name, plans[name].fork}):
            continue
        inward = conditions[term][name]
        back = [c for to in set(routes[term]) - ends if term in reach(routes, [to], ends) for c in conditions[term][to]]
        scopes = cases([*inward, *back], mesh.agents[term].yields)
        if any(any_matches(inward, scope) and any_matches(back, scope) for scope in scopes or ()):
            message = f"{term} can arrive while its loop goes on, so the gate may take an early pass and drop the last"
            suggestion = f"route {term} to {name} only on the condition that ends the loop"
            yield Problem(("agents", name, "wait_for"), message, suggestion, "warning", "gate-opens-early")
