"""`agentmesh graph`."""

from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--format", "language", type=click.Choice(["mermaid", "dot"]), default="mermaid", show_default=True)
def graph(file: Path, language: str) -> None:
    """Print the mesh in FILE as a diagram, for Markdown (mermaid) or Graphviz (dot)."""
    from agentmesh.spec.diagram import as_dot, as_mermaid
    from agentmesh.spec.load import load
    from agentmesh.spec.problems import InvalidMesh

    try:
        mesh = load(file).mesh
    except InvalidMesh as invalid:
        raise click.ClickException(str(invalid)) from None
    click.echo((as_dot if language == "dot" else as_mermaid)(mesh).encode())
