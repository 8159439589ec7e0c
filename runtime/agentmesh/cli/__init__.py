"""The `agentmesh` command. Each subcommand is a module here, which imports what it needs only when it runs."""

from importlib import import_module

import click

COMMANDS = ("check", "graph", "prompt", "render", "run", "up")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"agentmesh.cli.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="agentmesh")
def main() -> None:
    """Run teams of AI agents, on a laptop or on Kubernetes."""
