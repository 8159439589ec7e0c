"""`agentmesh prompt`: what an agent's model is told."""

from pathlib import Path

import click

lazy from agentmesh.cli.support.loading import load_mesh
lazy from agentmesh.llm.prompts import system_prompt_of
lazy from agentmesh.spec.problems import choose


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("agent")
@click.option("--narration", is_flag=True, help="Print the prompt of the agent's narration.")
def prompt(file: Path, agent: str, narration: bool) -> None:
    """Print the system prompt of AGENT's model. A template is printed as written."""
    mesh = load_mesh(file).mesh
    if agent not in mesh.agents:
        raise click.ClickException(f"no agent {agent!r}; {choose(agent, mesh.agents)}")
    if (text := system_prompt_of(mesh, agent, narration=narration)) is None:
        raise click.ClickException(f"agent {agent!r} has no {'narration' if narration else 'prompt or router'}")
    click.echo(text.encode())
