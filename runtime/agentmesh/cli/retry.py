"""`agentmesh retry`."""

import click

from agentmesh.cli.support.options import Target, json_option, no_wait_option, run_argument, targeted
lazy from agentmesh.cli.support.finding import connected
lazy from agentmesh.cli.support.following import follow, report
lazy from agentmesh.cli.support.screen import show, show_json


@click.command()
@run_argument
@no_wait_option
@json_option
@targeted
def retry(target: Target, run: str, no_wait: bool, as_json: bool) -> None:
    """Make a failed run's failed steps again, and none that succeeded.

    RUN is an id, its beginning, or `last`. It exits as `run` does.
    """
    with connected(target) as gateway:
        retried = gateway.caller.retry_run(gateway.run_id(run), wait="none")
        if no_wait:
            return show_json(retried) if as_json else show(retried.run_id)
        raise SystemExit(report(gateway, follow(gateway, retried.run_id, {}, may_ask=False), as_json))
