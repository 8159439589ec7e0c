"""`agentmesh graph`."""

from pathlib import Path

import click

lazy from agentmesh.cli.support.loading import load_mesh
lazy from agentmesh.spec.diagram import as_dot, as_mermaid


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--format", "language", type=click.Choice(["mermaid", "dot"]), default="mermaid", show_default=True)
def graph(file: Path, language: str) -> None:
    """Print the mesh in FILE as a diagram, for Markdown (mermaid) or Graphviz (dot)."""
    click.echo((as_dot if language == "dot" else as_mermaid)(load_mesh(file).mesh).encode())
