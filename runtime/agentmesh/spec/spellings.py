"""The two ways to write a mesh. Each turns documents into a Mesh, and finds a problem's line."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from agentmesh.routing.values import show
from agentmesh.spec.documents import Node
from agentmesh.spec.fields import mesh_name_from
from agentmesh.spec.mesh import Mesh, MeshSettings
from agentmesh.spec.plain_data import Reader, ResourceReader
from agentmesh.spec.problems import MAX_PROBLEMS, FieldPath, InvalidMesh, Problem, choose
from agentmesh.spec.resources import API_VERSION, GROUP, AgentSpec, mesh_from_resources
from agentmesh.spec.shapes import Shape, shape_of
from agentmesh.spec.validation import problems_from

_KINDS = ("AgentMesh", "Agent")


class MeshFile:
    def __init__(self, documents: list[Node], stem: str) -> None:
        if not documents or not isinstance(documents[0].value, dict):
            raise _no_mesh("this is not a mesh", "start with `agents:`, and indent each agent's name under it")
        if len(documents) > 1:
            raise _no_mesh("a mesh file holds one document", "remove the --- above this line", documents[1])
        self._root = documents[0]
        self._stem = stem

    def mesh(self) -> Mesh:
        try:
            return Mesh.model_validate(
                {"name": mesh_name_from(self._stem), **Reader().read(self._root, shape_of(Mesh))}
            )
        except ValidationError as error:
            raise InvalidMesh(problems_from(error)) from None

    def locate(self, problem: Problem) -> Problem:
        return replace(problem, line=self._root.line_of(problem.path))


class Resources:
    def __init__(self, documents: list[Node]) -> None:
        ours = [item for document in documents for item in _items(document) if _is_ours(item)]
        for document in ours:
            _check_envelope(document)
        meshes = [document for document in ours if document.text("kind") == "AgentMesh"]
        if len(meshes) != 1:
            advice = "keep one AgentMesh and all its Agents in each file"
            raise _no_mesh(f"the file holds {len(meshes)} AgentMesh objects", advice, *meshes[1:2])
        self._mesh = meshes[0]
        self._agents: dict[str, Node] = {}
        for document in ours:
            if document is not self._mesh:
                self._add_agent(document)

    def mesh(self) -> Mesh:
        reader = ResourceReader()
        mesh_object = _object(self._mesh, reader, shape_of(MeshSettings), ())
        agents = [_object(node, reader, shape_of(AgentSpec), ("agents", name)) for name, node in self._agents.items()]
        if reader.problems:
            raise InvalidMesh(reader.problems[:MAX_PROBLEMS])
        return mesh_from_resources(mesh_object, agents)

    def locate(self, problem: Problem) -> Problem:
        problem = problem.in_camel_case()
        match problem.path:
            case ("agents", str(name), *rest) if name in self._agents:
                line = self._agents[name].line_of(("spec", *rest) if rest else ("metadata", "name"))
            case ("name",) if problem.code != "unknown-key":
                line = self._mesh.line_of(("metadata", "name"))
            case path:
                line = self._mesh.line_of(("spec", *path))
        return replace(problem, line=line)

    def _add_agent(self, document: Node) -> None:
        name = document.text("spec", "name") or document.text("metadata", "name")
        mesh, claimed = self._mesh.text("metadata", "name"), document.text("spec", "mesh")
        if claimed != mesh:
            message = f"the mesh in this file is {show(mesh)}, not {show(claimed)}"
            raise _bad_object(document, ("spec", "mesh"), message, "make the two names equal", "unknown-mesh")
        if name in self._agents:
            message = f"the agent {show(name)} is already on line {self._agents[name].line}"
            raise _bad_object(
                document, ("metadata", "name"), message, "merge the two, or rename one", "duplicate-agent"
            )
        self._agents[name] = document


def spelling_of(documents: list[Node], stem: str) -> MeshFile | Resources:
    if any(document.child("apiVersion") or document.child("kind") for document in documents):
        return Resources(documents)
    return MeshFile(documents, stem)


def _items(document: Node) -> list[Node]:
    """`kubectl get -o yaml` wraps objects in a List."""
    items = document.child("items") if document.text("kind").endswith("List") else document
    return items.value if items and isinstance(items.value, list) else [document]


def _is_ours(document: Node) -> bool:
    """Other projects have an Agent kind too. One with a group like ours, or with none, is a slip and not theirs."""
    group, slash, _ = document.text("apiVersion").partition("/")
    kind = document.text("kind")
    return GROUP.partition(".")[0] in group or kind == "AgentMesh" or (kind == "Agent" and not slash)


def _check_envelope(document: Node) -> None:
    kind, version = document.text("kind"), document.text("apiVersion")
    if kind not in _KINDS:
        raise _bad_object(document, ("kind",), f"no kind {show(kind)}", choose(kind, _KINDS))
    if version != API_VERSION:
        raise _bad_object(document, ("apiVersion",), f"no version {show(version)}", f"write {API_VERSION}")
    if not document.text("metadata", "name"):
        raise _bad_object(document, ("metadata", "name"), f"the {kind} has no name", "add one", "missing-key")
    for key in document.keys.keys() - {"apiVersion", "kind", "metadata", "spec", "status"}:
        raise _bad_object(document, (key,), f"unknown key {show(key)}", "settings go under `spec`", "unknown-key")


def _object(document: Node, reader: Reader, shape: Shape, path: FieldPath) -> dict[str, Any]:
    written = document.child("spec")
    spec = reader.read(written, shape, path) if written else {}
    if not isinstance(spec, dict):
        raise InvalidMesh([Problem(path, "`spec` is not a mapping", "write indented `key: value` lines")])
    return {"metadata": {"name": document.text("metadata", "name")}, "spec": spec}


def _bad_object(document: Node, path: FieldPath, message: str, advice: str, code: str = "bad-value") -> InvalidMesh:
    return InvalidMesh([Problem(path, message, advice, code=code, line=document.line_of(path))])


def _no_mesh(message: str, advice: str, where: Node | None = None) -> InvalidMesh:
    return InvalidMesh([Problem((), message, advice, code="no-mesh", line=where.line if where else 1)])
