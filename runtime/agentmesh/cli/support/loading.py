"""A mesh's file as the commands read it: an error ends the command, and warnings are shown beside the output."""

from pathlib import Path

from agentmesh.cli.support.screen import Failure, err, show, text
from agentmesh.spec.load import LoadedMesh, load
from agentmesh.spec.problems import InvalidMesh


def load_mesh(file: Path) -> LoadedMesh:
    try:
        loaded = load(file)
    except InvalidMesh as error:
        raise Failure(str(error)) from None
    show(*(text(f"Warning: {warning}", "yellow") for warning in loaded.warnings), on=err)
    return loaded
