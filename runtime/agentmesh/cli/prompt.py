"""`agentmesh prompt`: what an agent's model is told."""

from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("agent")
@click.option("--narration", is_flag=True, help="Print the prompt of the agent's narration.")
def prompt(file: Path, agent: str, narration: bool) -> None:
    """Print the system prompt of AGENT's model. A template is printed as written."""
    from agentmesh.llm.prompts import system_prompt_of
    from agentmesh.spec.load import load
    from agentmesh.spec.problems import InvalidMesh

    try:
        mesh = load(file).mesh
    except InvalidMesh as invalid:
        raise click.ClickException(str(invalid)) from None
    if agent not in mesh.agents:
        raise click.ClickException(f"no agent {agent!r}; choose from {', '.join(mesh.agents)}")
    if (text := system_prompt_of(mesh, agent, narration=narration)) is None:
        raise click.ClickException(f"agent {agent!r} has no {'narration' if narration else 'prompt or router'}")
    click.echo(text.encode())
