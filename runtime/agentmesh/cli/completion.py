"""`agentmesh completion`."""

import click
lazy from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands and options.

    \b
    bash:  eval "$(agentmesh completion bash)"    in ~/.bashrc
    zsh:   eval "$(agentmesh completion zsh)"     in ~/.zshrc, after compinit
    fish:  agentmesh completion fish | source     in ~/.config/fish/config.fish
    """
    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(ctx.find_root().command, {}, "agentmesh", "_AGENTMESH_COMPLETE").source())
