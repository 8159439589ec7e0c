"""Each route's condition: it parses, reads names that exist, and can be true."""

from collections.abc import Iterator
from contextlib import suppress

from agentmesh.routing.check.cases import can_match
from agentmesh.routing.check.types import mismatches
from agentmesh.routing.conditions import Condition, ConditionError, compile_condition
from agentmesh.routing.conditions.syntax import RESPONSE, Read, walk
from agentmesh.routing.values import show
from agentmesh.spec.agent import Agent
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import FieldPath, Problem, choose, closest

Conditions = dict[str, dict[str, list[Condition]]]
"""For each sender and target, the conditions of the routes between them."""

_STAND_IN = compile_condition("unknown < unknowable")


def read_conditions(mesh: Mesh) -> Conditions:
    """A condition that does not parse is taken as one about which nothing is known."""
    conditions: Conditions = {name: {} for name in mesh.agents}
    for name, agent in mesh.agents.items():
        for route in agent.can_call:
            condition = _STAND_IN
            with suppress(ConditionError):
                condition = compile_condition(route.condition)
            conditions[name].setdefault(route.agent, []).append(condition)
    return conditions


def condition_problems(mesh: Mesh) -> Iterator[Problem]:
    for name, agent in mesh.agents.items():
        for index, route in enumerate(agent.can_call):
            yield from _problems(("agents", name, "can_call", index, "condition"), route.condition, agent)


def _problems(path: FieldPath, text: str, sender: Agent) -> Iterator[Problem]:
    try:
        condition = compile_condition(text)
    except ConditionError as error:
        message = f"{error.reason} at column {error.column} of {show(text)}"
        yield Problem(path, message, error.suggestion, code="bad-condition")
        return
    if sender.yields:
        yield from _undeclared(path, condition, sender)
    if wrong := next(mismatches(condition.tree, sender.yields), None):
        yield Problem(path, *wrong, code="wrong-type")
    elif condition.names and not can_match(condition, sender.yields):
        suggestion = "check its bounds and its `and`s, and the values that the yield's schema allows"
        yield Problem(path, f"{show(text)} is never true", suggestion, "warning", "never-true")


def _undeclared(path: FieldPath, condition: Condition, sender: Agent) -> Iterator[Problem]:
    reads = {node.subject: node for node in walk(condition.tree) if isinstance(node, Read) and node.subject}
    for name in sorted(reads.keys() - sender.yields.keys() - {"yields", "response"}):
        message = f"{show(name)} is not among the agent's yields"
        if hyphenated := next((key for key in sender.yields if "-" in key and key in condition.text), None):
            suggestion = f"a condition reads {show(hyphenated)} as a subtraction, so rename that yield with _"
            yield Problem(path, message, suggestion, "warning", "misspelt-yield")
            return
        if closest(name, sender.yields, cutoff=0.75):
            yield Problem(path, message, choose(name, sender.yields), "warning", "misspelt-yield")
        # A person must answer whatever the routes read, and the full response may hold more than the yields.
        elif not sender.agent_type and reads[name].name != RESPONSE:
            suggestion = "declare it, put it in quotes if it is text, or have every caller pass it in `context`"
            yield Problem(path, message, suggestion, "warning", "undeclared-name")
