"""The graph itself: every name must be an agent, and every gate must parse and have routes from its terms."""

from collections.abc import Iterator

from agentmesh.routing.values import show
from agentmesh.routing.wait_for import KEYWORDS, WaitForError, parse_wait_for
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import FieldPath, Problem, choose

# A suggestion compares the name with every agent's, so only the first few mistakes get one.
_MAX_SUGGESTIONS = 20


def reference_problems(mesh: Mesh) -> Iterator[Problem]:
    references = list(_references(mesh))
    targets = {name: {route.agent for route in agent.can_call} for name, agent in mesh.agents.items()}
    for name, agent in mesh.agents.items():
        path: tuple[str | int, ...] = ("agents", name, "wait_for")
        if name.lower() in KEYWORDS:
            yield Problem(
                path[:2], f"{show(name)} is a keyword of `wait_for`", "rename the agent", code="reserved-name"
            )
        try:
            terms = () if agent.wait_for is None else parse_wait_for(agent.wait_for).terms
        except WaitForError as error:
            yield Problem(path, f"{error.reason} at column {error.column}", error.suggestion, code="bad-gate")
            continue
        references += [(path, term) for term in terms]
        yield from (_no_route(path, term, name) for term in terms if term in targets and name not in targets[term])
    unknown = [(path, name) for path, name in references if name not in mesh.agents]
    for count, (path, name) in enumerate(unknown):
        suggestion = choose(name, mesh.agents) if count < _MAX_SUGGESTIONS else "add it, or correct the name"
        yield Problem(path, f"no agent {show(name)}", suggestion, code="unknown-agent")


def _references(mesh: Mesh) -> Iterator[tuple[FieldPath, str]]:
    if mesh.entry:
        yield ("entry",), mesh.entry
    if mesh.manager.escalate_to:
        yield ("manager", "escalate_to"), mesh.manager.escalate_to
    for name, agent in mesh.agents.items():
        for index, route in enumerate(agent.can_call):
            yield ("agents", name, "can_call", index, "agent"), route.agent
        for index, member in enumerate(agent.router.agents if agent.router else ()):
            yield ("agents", name, "router", "agents", index), member


def _no_route(path: FieldPath, term: str, target: str) -> Problem:
    suggestion = f"add {target} to the `can_call` of {term}, or take {term} out of the gate"
    return Problem(path, f"{term} can never arrive: it has no route to {target}", suggestion, code="gate-no-route")
