"""`agentmesh send`."""

from typing import Any

import click

from agentmesh.cli.support.options import Exit, Json, Target, json_option, no_wait_option, request_options, targeted
lazy from agentmesh.cli.support.finding import connected
lazy from agentmesh.cli.support.screen import Failure, hint, show, show_json
lazy from agentmesh.sdk.messaging import AgentId


@click.command()
@click.argument("agent")
@click.argument("payload", type=Json())
@click.option("--key", metavar="KEY", help="Messages with one key are handled in order, by one replica.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="The deadline.")
@request_options
@no_wait_option
@json_option
@targeted
def send(target: Target, agent: str, payload: Any, key: str | None, no_wait: bool, as_json: bool, **rest: Any) -> None:
    """Deliver one message to one agent, and print its answer.

    PAYLOAD is JSON, @FILE, or - for stdin. The agent's routes are not followed.
    """
    with connected(target) as gateway:
        outcome = gateway.caller.send_message(payload, AgentId(agent, key), wait=not no_wait, **rest)
    code = Exit.OK if no_wait and outcome.status == "waiting" else Exit.after(outcome.status)
    if as_json:
        show_json(outcome)
    elif code == Exit.FAILED:
        raise Failure(f"{outcome.status}: {outcome.error}" if outcome.error else outcome.status)
    elif code == Exit.WAITING:
        hint(f"It waits for a person. Answer with: {target.command('approve', str(outcome.run_id))}")
    elif no_wait or outcome.status != "delivered":
        show(str(outcome.run_id))
    else:
        show_json(outcome.response)
    raise SystemExit(code)
