"""`agentmesh feedback`."""

import click

from agentmesh.cli.support.options import Target, json_option, run_argument, targeted
lazy from agentmesh.cli.support.finding import connected
lazy from agentmesh.cli.support.screen import SHORT_ID, show, show_json, text


@click.command()
@run_argument
@click.argument("agent")
@click.argument("verdict", type=click.Choice(["good", "bad"]))
@json_option
@targeted
def feedback(target: Target, run: str, agent: str, verdict: str, as_json: bool) -> None:
    """Say how an agent did in a run, for learning to count.

    It is one more result of the routes that led to AGENT. RUN is an id, its beginning, or `last`.
    """
    with connected(target) as gateway:
        judged = gateway.caller.give_feedback(gateway.run_id(run), agent, success=verdict == "good")
    if as_json:
        return show_json(judged)
    result = "success" if verdict == "good" else "failure"
    return show(text(f"Counted a {result} for {agent} in run {judged.run_id[:SHORT_ID]}."))
