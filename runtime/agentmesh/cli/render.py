"""`agentmesh render`."""

from pathlib import Path

import click

lazy from agentmesh.cli.support.loading import load_mesh
lazy from agentmesh.cli.support.screen import Failure
lazy from agentmesh.spec.problems import InvalidMesh
lazy from agentmesh.spec.render import resources_for, to_yaml


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--namespace", "-n", help="Write this namespace into every object.")
def render(file: Path, namespace: str | None) -> None:
    """Print the mesh in FILE as Kubernetes resources, for `kubectl apply -f -`.

    A handler without an image is shipped in a ConfigMap, with the modules beside it that it imports.
    """
    loaded = load_mesh(file)
    try:
        resources = resources_for(loaded.mesh, loaded.folder, namespace)
    except InvalidMesh as invalid:
        raise Failure(str(InvalidMesh(loaded.locate(invalid.problems)))) from None
    click.echo(to_yaml(resources).encode(), nl=False)
