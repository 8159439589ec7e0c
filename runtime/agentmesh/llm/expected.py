"""What a model agent is asked for: its declared yields or, if it has none, the names that its conditions read."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import get_args

from agentmesh.llm.text import json_line
from agentmesh.routing.conditions import compile_condition
from agentmesh.routing.conditions.syntax import RESPONSE, Arithmetic, Array, Comparison, Constant, Node, Not, Read
from agentmesh.routing.events import Action
from agentmesh.routing.values import type_of
from agentmesh.routing.yields import Contract, Declaration
from agentmesh.spec.agent import Agent

ACTIONS = get_args(Action)

_AS_MANAGER = (
    'The input describes work that went wrong, and you decide what follows. Set "action" to "retry" to try it again, '
    '"proceed" to go on without it, or "fail" to give up.'
)


@dataclass(frozen=True)
class Expected:
    contract: Contract
    instructions: str
    """The part of the prompt that asks for it. Some servers enforce a schema without showing it to the model."""


def expected_of(agent: Agent, supplied: Container[str] = (), *, as_manager: bool = False) -> Expected | None:
    """None if any answer will do. `supplied` names come from the caller's context, so a model need not invent them."""
    declared: dict[str, Declaration] = dict(agent.yields)
    note = ""
    if as_manager:
        declared["action"], note = {"type": "string", "enum": list(ACTIONS)}, _AS_MANAGER
    elif not declared:
        conditions = [route.condition for route in agent.can_call if route.condition.strip()]
        declared = {name: kind for name, kind in _implied(conditions).items() if name not in supplied}
        note = f"These tests will be made on your answer: {json_line(conditions)}"
    if not declared:
        return None
    contract = Contract(declared)
    ask = f"Answer with one JSON object and nothing else. It must fit this JSON Schema:\n{json_line(contract.schema)}"
    return Expected(contract, f"{note}\n{ask}".lstrip())


def _implied(conditions: list[str]) -> dict[str, Declaration]:
    """Each name with the type that its uses agree on, or else with a schema that takes anything."""
    uses: dict[str, set[str | None]] = {}
    for text in conditions:
        for name, kind in _uses(compile_condition(text).tree, "boolean"):
            uses.setdefault(name, set()).add(kind)
    return {name: (kinds.pop() if len(kinds) == 1 else None) or {} for name, kinds in uses.items()}


def _uses(node: Node, wanted: str | None) -> Iterator[tuple[str, str | None]]:
    match node:
        case Read():
            if node.subject:
                yield node.subject, "object" if node.field and node.name != RESPONSE else wanted
        case Not():
            yield from _uses(node.operand, "boolean")
        case Constant():
            pass
        case _:
            for operand in node.operands:
                yield from _uses(operand, _operand_type(node))


def _operand_type(node: Node) -> str | None:
    match node:
        case Arithmetic():
            return "number"
        case Comparison(("in",) | ("not in",), (_, Array(choices))):
            return _common_type(choices)
        case Comparison(operators, operands) if not {"in", "not in"}.intersection(operators):
            return _common_type(operands)
        case Comparison() | Array():
            return None
    return "boolean"


def _common_type(operands: tuple[Node, ...]) -> str | None:
    kinds = {type_of(node.value) for node in operands if isinstance(node, Constant)}
    kinds |= {"number" for node in operands if isinstance(node, Arithmetic)}
    return kinds.pop() if len(kinds) == 1 and "null" not in kinds else None
