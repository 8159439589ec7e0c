"""`agentmesh publish`."""

from typing import Any

import click

from agentmesh.cli.support.options import Json, Target, json_option, request_options, targeted
lazy from agentmesh.cli.support.finding import connected
lazy from agentmesh.cli.support.screen import hint, show, show_json, text
lazy from agentmesh.sdk.messaging import TopicId


@click.command()
@click.argument("topic")
@click.argument("payload", type=Json())
@click.option(
    "--route-key", default="default", metavar="KEY", help="Stateful subscribers take one key's events in order."
)
@request_options
@json_option
@targeted
def publish(target: Target, topic: str, payload: Any, route_key: str, as_json: bool, **rest: Any) -> None:
    """Start a run at each subscriber of a topic.

    PAYLOAD is JSON, @FILE, or - for stdin. It prints the id of each run.
    """
    with connected(target) as gateway:
        ack = gateway.caller.publish_message(payload, TopicId(topic, route_key), **rest)
    if as_json:
        return show_json(ack)
    show(*map(text, ack.run_ids))
    count = ack.enqueued_recipient_count
    return hint(f"Stored for {count} subscriber{'s' * (count > 1)}." if count else f"No agent subscribes to {topic!r}.")
