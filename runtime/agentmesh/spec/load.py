"""From a file to a checked mesh: `documents` parses it, `spellings` builds the models, and the checker judges them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from agentmesh.routing.check import check
from agentmesh.spec.documents import MAX_BYTES, json_as_yaml, read_documents
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import InvalidMesh, Problem
from agentmesh.spec.spellings import spelling_of


@dataclass(frozen=True)
class LoadedMesh:
    mesh: Mesh
    folder: Path
    """Where the mesh's handlers and commands are found."""
    warnings: list[Problem]
    locate: Callable[[Iterable[Problem]], list[Problem]] = list
    """Gives the file and line to problems that are found later."""


def load(path: str | Path) -> LoadedMesh:
    """Reads a mesh file or custom resources. Raises InvalidMesh, with the file and line of each problem."""
    path = Path(path)
    try:
        spelling = spelling_of(read_documents(_read(path)), path.stem)
    except InvalidMesh as invalid:
        raise InvalidMesh(_in_file(path, invalid.problems)) from None

    def locate(problems: Iterable[Problem]) -> list[Problem]:
        return _in_file(path, map(spelling.locate, problems))

    try:
        mesh = spelling.mesh()
    except InvalidMesh as invalid:
        raise InvalidMesh(locate(invalid.problems)) from None
    problems = locate(check(mesh))
    if any(problem.severity == "error" for problem in problems):
        raise InvalidMesh(problems)
    return LoadedMesh(mesh, path.absolute().parent, problems, locate)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        message = f"cannot read the file ({error.strerror})"
        raise InvalidMesh(
            [Problem((), message, "name a YAML or JSON file that holds a mesh", code="unreadable")]
        ) from None
    return json_as_yaml(data) if path.suffix.lower() == ".json" and len(data) <= MAX_BYTES else data


def _in_file(path: Path, problems: Iterable[Problem]) -> list[Problem]:
    return sorted((replace(problem, file=str(path)) for problem in problems), key=lambda problem: problem.line or 0)
