"""The custom resources: the same models in camelCase, with one object for a mesh and one for each agent."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from agentmesh.spec.agent import Agent
from agentmesh.spec.fields import MeshName, ShortText, Spec
from agentmesh.spec.mesh import Mesh, MeshSettings
from agentmesh.spec.problems import FieldPath, InvalidMesh, Problem
from agentmesh.spec.validation import problems_from

GROUP = "agentmesh.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
MESH_LABEL = f"{GROUP}/mesh"
CHANGE_ANNOTATION = f"{GROUP}/change"
"""`<digest>/<count>`, the same on all the objects of one change, so that the operator can wait for the last."""

Object = dict[str, Any]
"""A Kubernetes object, as JSON."""


class AgentSpec(Agent):
    """One member of a mesh."""

    mesh: MeshName
    """The AgentMesh that the agent belongs to, in the same namespace."""
    handler_config_map: ShortText | None = None
    """A ConfigMap with the handler's modules. The key `pkg.util.py` is the file `pkg/util.py`."""


def agent_name(agent_object: Object) -> str:
    return str(agent_object["spec"].get("name") or agent_object["metadata"]["name"])


def object_name(mesh: str, member: str) -> str:
    """A DNS label that no other pair of mesh and member gets, nor the mesh's gateway."""
    plain = f"{mesh}-{member}"
    if re.fullmatch("[a-z0-9]+", member) and member != "gateway" and len(plain) <= 63:
        return plain
    stem = re.sub("[^a-z0-9]+", "-", plain.lower())[:56].rstrip("-")
    return f"{stem}-{hashlib.sha256(f'{mesh}/{member}'.encode()).hexdigest()[:6]}"


def module_key(path: PurePath) -> str:
    """A ConfigMap's keys cannot hold slashes."""
    return ".".join(path.parts)


def module_path(key: str) -> str:
    return key.removesuffix(".py").replace(".", "/") + ".py" if key.endswith(".py") else key


def mesh_from_resources(mesh_object: Object, agent_objects: list[Object]) -> Mesh:
    """Raises InvalidMesh, with paths as in a mesh file."""
    problems = list(_repeated_names(agent_objects))
    settings = _stated(MeshSettings, mesh_object, (), problems)
    agents = {agent_name(o): _stated(AgentSpec, o, ("agents", agent_name(o)), problems) for o in agent_objects}
    if problems:
        raise InvalidMesh(problems)
    try:
        return Mesh.model_validate({**settings, "name": mesh_object["metadata"]["name"], "agents": agents})
    except ValidationError as error:
        raise InvalidMesh(problems_from(error)) from None


def _stated(model: type[Spec], resource: Object, path: FieldPath, problems: list[Problem]) -> dict[str, Any]:
    """The fields that the resource sets, less those that only place it in a mesh."""
    try:
        spec = model.model_validate(resource.get("spec", {}), by_alias=True, by_name=False)
    except ValidationError as error:
        problems += problems_from(error, model, path, by_alias=True)
        return {}
    return {field: getattr(spec, field) for field in spec.model_fields_set - {"mesh", "name", "handler_config_map"}}


def _repeated_names(agent_objects: list[Object]) -> Iterator[Problem]:
    first: dict[str, Object] = {}
    for resource in agent_objects:
        name = agent_name(resource)
        if (other := first.setdefault(name, resource)) is not resource:
            message = f"the Agents {other['metadata']['name']} and {resource['metadata']['name']} have this name"
            yield Problem(("agents", name, "name"), message, "rename or delete one", code="duplicate-agent")
