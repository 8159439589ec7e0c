"""The `agentmesh` command. Each subcommand is a module here, which imports what it needs only when it runs."""

import difflib
from importlib import import_module

import click

from agentmesh.cli.support.options import Exit

SECTIONS = {
    "Write a mesh": ("init", "check", "graph", "prompt", "render"),
    "Run it": ("run", "up"),
    "Look into a mesh that is up": ("runs", "explain", "routes", "console"),
    "Act on it": ("approve", "cancel", "retry", "feedback", "send", "publish"),
    "Set up your shell": ("completion",),
}
COMMANDS = [name for names in SECTIONS.values() for name in names]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return _command(cmd_name)
        if not ctx.resilient_parsing and (near := difflib.get_close_matches(cmd_name, COMMANDS, 1)):
            ctx.fail(f"No such command {cmd_name!r}. Did you mean {near[0]!r}?")
        return None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise SystemExit(Exit.INTERRUPTED) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), _command(name).get_short_help_str(120)) for name in names])


def _command(name: str) -> click.Command:
    command: click.Command = getattr(import_module(f"agentmesh.cli.{name}"), name)
    return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="agentmesh")
def main() -> None:
    """Run teams of AI agents, on a laptop or on Kubernetes."""
