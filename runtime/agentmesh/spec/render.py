"""A mesh as custom resources, with its handlers' code in ConfigMaps."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from agentmesh.spec.agent import Agent
from agentmesh.spec.fields import Spec
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.modules import Unshippable, local_modules
from agentmesh.spec.problems import InvalidMesh, Problem
from agentmesh.spec.resources import API_VERSION, CHANGE_ANNOTATION, MESH_LABEL, Object, object_name

# kubectl reads YAML 1.1, where these words are booleans and much that starts with a digit or sign is a number.
_NOT_TEXT_WHEN_BARE = re.compile(r"(y|n|yes|no|on|off|true|false|null|[-+.0-9=<~].*)", re.IGNORECASE)


def resources_for(mesh: Mesh, folder: Path, namespace: str | None = None) -> list[Object]:
    """`folder` holds the handlers' modules. Raises InvalidMesh for an agent that cannot run on a cluster."""
    code, problems = _code(mesh, folder)
    if problems := [*problems, *_without_image(mesh)]:
        raise InvalidMesh(problems)
    objects = [
        *(_object("v1", "ConfigMap", name, data=modules) for name, modules in code.items()),
        _object(API_VERSION, "AgentMesh", mesh.name, spec=_stated(mesh, "name", "agents")),
        *(_agent(mesh, name) for name in mesh.agents),
    ]
    stamp = f"{hashlib.sha256(json.dumps(objects, sort_keys=True).encode()).hexdigest()[:12]}/{len(objects)}"
    shared = {"labels": {MESH_LABEL: mesh.name}, "annotations": {CHANGE_ANNOTATION: stamp}}
    place = {"namespace": namespace} if namespace else {}
    return [each | {"metadata": each["metadata"] | place | shared} for each in objects]


def to_yaml(objects: list[Object]) -> str:
    return yaml.dump_all(objects, Dumper=_ForKubectl, sort_keys=False, allow_unicode=True, width=1 << 30)


class _ForKubectl(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        if re.search("[\r\x85\u2028\u2029]", text) or _NOT_TEXT_WHEN_BARE.fullmatch(text):
            return self.represent_scalar("tag:yaml.org,2002:str", text, '"')
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_ForKubectl.add_representer(str, _ForKubectl.represent_text)


def _object(api_version: str, kind: str, name: str, **body: object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}


def _stated(spec: Spec, *without: str) -> Object:
    """Only what the user wrote: a default written out, such as `replicas`, would undo an autoscaler at each apply."""
    return spec.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True, exclude=set(without))


def _agent(mesh: Mesh, name: str) -> Object:
    spec = {"mesh": mesh.name, "name": name, **_stated(mesh.agents[name], "name")}
    if module := _module_to_ship(mesh.agents[name]):
        spec["handlerConfigMap"] = _config_map_name(mesh, module)
    return _object(API_VERSION, "Agent", object_name(mesh.name, name), spec=spec)


def _module_to_ship(agent: Agent) -> str | None:
    return agent.handler.partition(":")[0] if agent.handler and not agent.image else None


def _config_map_name(mesh: Mesh, module: str) -> str:
    return f"{object_name(mesh.name, module)}.code"


def _code(mesh: Mesh, folder: Path) -> tuple[dict[str, dict[str, str]], list[Problem]]:
    code, problems = {}, []
    users = {module: name for name, agent in reversed(mesh.agents.items()) if (module := _module_to_ship(agent))}
    for module, name in sorted(users.items()):
        try:
            code[_config_map_name(mesh, module)] = local_modules(module, folder)
        except Unshippable as error:
            advice = "fix that, or put the code in an image and set `image`"
            problems.append(Problem(("agents", name, "handler"), str(error), advice, code="unshippable-handler"))
    return code, problems


def _without_image(mesh: Mesh) -> Iterator[Problem]:
    for name, agent in mesh.agents.items():
        if agent.command and not agent.image:
            message = "a command runs on a cluster only inside a container"
            yield Problem(("agents", name, "command"), message, "set `image` to one that holds it", code="no-image")
