"""`agentmesh cancel`."""

import click

from agentmesh.cli.support.options import Target, json_option, run_argument, targeted
lazy from agentmesh.cli.support.finding import connected
lazy from agentmesh.cli.support.screen import SHORT_ID, show, show_json, status, text


@click.command()
@run_argument
@click.option("--reason", default="", help="Why. It is kept with the run.")
@json_option
@targeted
def cancel(target: Target, run: str, reason: str, as_json: bool) -> None:
    """End a run, and the calls that it has in progress.

    RUN is an id, its beginning, or `last`.
    """
    with connected(target) as gateway:
        ended = gateway.caller.cancel_run(gateway.run_id(run), reason)
    if as_json:
        return show_json(ended)
    return show(text(f"Run {ended.run_id[:SHORT_ID]} is ") + status(ended.status) + ".")
