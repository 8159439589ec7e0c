"""Each agent by itself: it is one kind of thing, and its settings fit that kind."""

from collections.abc import Iterator

from agentmesh.routing.conditions.syntax import RESPONSE
from agentmesh.routing.values import show
from agentmesh.routing.yields import HANDOFF
from agentmesh.spec.agent import Agent, Kind
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import FieldPath, Problem, choose
lazy from agentmesh.llm.template import template_error
lazy from agentmesh.routing.schemas import schema_fault

_KIND_FIELDS = ("agent_type", "router", "url", "a2a", "handler", "image", "command", "prompt")
_FIT_TOGETHER = ({"image", "command"}, {"image", "handler"}, {"handler", "prompt"})
_VARIABLE_KEYS = ("name", "value", "valueFrom")
_INSTEAD = {
    ("agent_type", "prompt"): "put what the person should read in `description`",
    ("router", "prompt"): "put the guidance in `router.instruction`",
}


def agent_problems(mesh: Mesh) -> Iterator[Problem]:
    for name, agent in mesh.agents.items():
        path = ("agents", name)
        yield from _names(path, agent, mesh)
        yield from _kinds(path, agent)
        yield from _settings(path, agent)
        yield from _env(path, agent)
        yield from _yields(path, agent)
        yield from _prompt(path, agent)
    yield from _manager(mesh)


def _names(path: FieldPath, agent: Agent, mesh: Mesh) -> Iterator[Problem]:
    if agent.name not in (None, path[-1]):
        message = f"{show(agent.name)} differs from the agent's key, {show(path[-1])}"
        yield Problem((*path, "name"), message, "remove `name`, or make the two equal", code="name-mismatch")
    if agent.model != "default" and agent.model not in mesh.models:
        suggestion = f"describe it under `models`, or {choose(agent.model, dict.fromkeys(['default', *mesh.models]))}"
        yield Problem((*path, "model"), f"no model {show(agent.model)}", suggestion, code="unknown-model")


def _kinds(path: FieldPath, agent: Agent) -> Iterator[Problem]:
    given = [field for field in _KIND_FIELDS if getattr(agent, field)]
    for field in given[1:]:
        if {given[0], field} not in _FIT_TOGETHER:
            suggestion = _INSTEAD.get((given[0], field), "keep one, or make two agents")
            message = f"an agent cannot have both `{given[0]}` and `{field}`"
            yield Problem((*path, field), message, suggestion, code="two-kinds")


def _settings(path: FieldPath, agent: Agent) -> Iterator[Problem]:
    def misplaced(field: str, message: str, suggestion: str) -> Problem:
        return Problem((*path, field), message, suggestion, code="misplaced-setting")

    def unused(field: str, message: str) -> Problem:
        return Problem((*path, field), message, f"remove `{field}`", "warning", "unused-setting")

    if agent.wait_for_timeout and agent.wait_for is None:
        yield misplaced("wait_for_timeout", "there is no gate to time out", "add `wait_for`, or use `timeout`")
    if agent.router and agent.yields:
        yield misplaced("yields", "a router yields only its message", "declare yields on the agents in its roster")
    if agent.agent_type and agent.narration:
        yield misplaced("narration", "a model may not reroute a person's answer", "write conditions in `can_call`")
    if agent.token and agent.kind not in (Kind.URL, Kind.A2A):
        yield unused("token", "only `url` and `a2a` agents are called with a token")
    if agent.tools and agent.kind not in (Kind.MODEL, Kind.HANDLER):
        yield unused("tools", "only a prompt's model calls tools")


def _env(path: FieldPath, agent: Agent) -> Iterator[Problem]:
    """Until a variable has a name, any part of it may be a secret, and none is shown."""
    for index, variable in enumerate(agent.env):
        place, name = (*path, "env", index), variable.get("name")
        if not (isinstance(name, str) and name) or "=" in name or isinstance(variable.get("value"), dict | list):
            yield Problem(place, "this is not a variable's name and value", "write {name: LOG_LEVEL, value: debug}")
            continue
        for key in (key for key in variable if key not in _VARIABLE_KEYS):
            message = f"a variable has no {show(key)}"
            yield Problem((*place, key), message, choose(key, _VARIABLE_KEYS), "warning", "unused-setting")


def _yields(path: FieldPath, agent: Agent) -> Iterator[Problem]:
    for name, declaration in agent.yields.items():
        place = (*path, "yields", name)
        if name in (HANDOFF, RESPONSE):
            yield Problem(place, f"{show(name)} has a meaning of its own", "rename the yield", code="reserved-name")
        if isinstance(declaration, dict) and (fault := schema_fault(declaration)):
            suggestion = "write a type's name, or a schema such as {type: array, items: {type: string}}"
            yield Problem(place, f"this is not a JSON Schema: {fault}", suggestion, code="bad-schema")


def _prompt(path: FieldPath, agent: Agent) -> Iterator[Problem]:
    if "{" not in agent.prompt:
        return

    if error := template_error(agent.prompt):
        reason, _, advice = error.partition("; ")
        suggestion = advice or "mend it, or put literal braces between {% raw %} and {% endraw %}"
        yield Problem((*path, "prompt"), f"in the template, {reason.rstrip('.')}", suggestion, code="bad-template")


def _manager(mesh: Mesh) -> Iterator[Problem]:
    name = mesh.manager.escalate_to
    if name in mesh.agents and (yields := mesh.agents[name].yields) and "action" not in yields:
        message = "escalations come here, but the agent does not yield `action`"
        yield Problem(("agents", name, "yields"), message, "add `action: string`", "warning", "no-action")
