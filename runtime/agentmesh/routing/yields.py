"""The yields contract: what an agent's output hands on, and what its routes' conditions may read."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from agentmesh.routing.conditions.syntax import RESPONSE
from agentmesh.routing.values import a, show, type_of
lazy from agentmesh.routing.schemas import objection_to, rebase

HANDOFF = "$handoff"
_WRAPPERS = ("response", "yields")

Declaration = str | dict[str, Any]
Object = dict[str, Any]


class Reading(Struct, frozen=True):
    yields: Object
    """What is handed on. It is the output itself, not a copy, when the two are equal."""
    problems: tuple[str, ...]
    """Declared yields that are missing or mistyped. They are left out, and never filled in."""
    handoffs: Object
    """Payloads that the agent shaped for single targets."""


def declared_type(declaration: Declaration) -> str | None:
    """The one type that a yield has, if its declaration names one."""
    named = declaration if isinstance(declaration, str) else declaration.get("type")
    return named if isinstance(named, str) else None


class Contract:
    def __init__(self, declared: Mapping[str, Declaration]) -> None:
        self._declared = declared
        self._objections = {name: _objection_to(declaration) for name, declaration in declared.items()}
        types = {name: declared_type(declaration) for name, declaration in declared.items()}
        self._integers = {name for name in types if types[name] == "integer"}
        self._sole_object = next(iter(types)) if list(types.values()) == ["object"] else None

    def read(self, output: Object) -> Reading:
        yields, problems = self._declared_yields(output) if self._declared else (_own(output), [])
        handoffs = output.get(HANDOFF, {})
        if type(handoffs) is not dict:
            problems.append(f"`{HANDOFF}` should map targets to payloads, but is {show(handoffs)}")
            handoffs = {}
        return Reading(yields, tuple(problems), handoffs)

    def scope(self, output: Object, reading: Reading, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """What conditions see: the output over the caller's values, and declared names only from valid yields."""
        response = _lifted(output)
        if self._declared and reading.yields is not output:
            response = {**self._undeclared(response), **reading.yields}
        return {**(self._undeclared(values) if reading.problems else values), **response, RESPONSE: response}

    @cached_property
    def schema(self) -> Object:
        """The JSON Schema of the yields as one object."""
        properties = {name: _property(name, declaration) for name, declaration in self._declared.items()}
        return {"type": "object", "properties": properties, "required": list(properties)}

    def _declared_yields(self, output: Object) -> tuple[Object, list[str]]:
        found = self._found(output)
        yields, problems, unchanged = {}, [], found is output
        for name, check in self._objections.items():
            if objection := check(found[name]) if name in found else "is missing":
                problems.append(f"`{name}` {objection}")
            elif name in self._integers and type(found[name]) is float:
                yields[name], unchanged = int(found[name]), False
            else:
                yields[name] = found[name]
        return output if unchanged and len(yields) == len(output) else yields, problems

    def _found(self, output: Object) -> Object:
        found = _lifted(output)
        if self._sole_object is None or self._sole_object in found:
            return found
        flat = _own(output)
        if len(flat) == 1:
            flat = next((flat[key] for key in _WRAPPERS if type(flat.get(key)) is dict), flat)
        return {self._sole_object: flat} if flat else found

    def _undeclared(self, values: Mapping[str, Any]) -> Object:
        return {name: value for name, value in values.items() if name not in self._declared}


def _own(output: Object) -> Object:
    """The output less its ancestry, so that payloads do not grow hop by hop."""
    foreign = {key for key in output if key == HANDOFF or key.startswith("upstream_")}
    return {key: value for key, value in output.items() if key not in foreign} if foreign else output


def _lifted(output: Object) -> Object:
    """Keys under `yields` and `response` count as top-level ones. The top level wins, then `yields`."""
    lifted: Object = {}
    for key in _WRAPPERS:
        if type(wrapped := output.get(key)) is dict:
            lifted |= wrapped
    return lifted | output if lifted else output


def _objection_to(declaration: Declaration) -> Callable[[Any], str]:
    if not isinstance(declaration, str):
        return objection_to(declaration)

    def objection(value: Any) -> str:
        actual = type_of(value)
        if actual == declaration or (declaration == "integer" and actual == "number" and value % 1 == 0):
            return ""
        return f"should be {a(declaration)}, but is {show(value)}"

    return objection


def _property(name: str, declaration: Declaration) -> Object:
    if isinstance(declaration, str):
        return {"type": declaration}

    schema = deepcopy(declaration)
    rebase(schema, "#/properties/" + quote(name.replace("~", "~0").replace("/", "~1")))
    return schema
