"""`agentmesh runs`."""

import time
from itertools import islice

import click

from agentmesh.cli.support.options import Target, json_option, targeted
lazy from agentmesh.cli.support.finding import connected
lazy from agentmesh.cli.support.screen import SHORT_ID, ago, duration, hint, show, show_json, status, table


@click.command()
@click.option("--status", type=click.Choice(["running", "waiting", "completed", "failed", "canceled"]))
@click.option("--agent", metavar="NAME", help="Only runs that began at this agent.")
@click.option("--session", "session_id", metavar="ID", help="Only this session's runs.")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="The most to list.")
@json_option
@targeted
def runs(target: Target, limit: int, as_json: bool, **filters: str | None) -> None:
    """List runs: the open ones, and then the latest to end."""
    with connected(target) as gateway:
        items = list(islice(gateway.runs(limit + 1, **filters), limit + 1))
    if as_json:
        return show_json({"items": items[:limit]})
    if not items:
        return hint("No run matches." if any(filters.values()) else "No runs yet.")
    rows = (
        (
            run["run_id"][:SHORT_ID],
            status(run["status"]),
            run["agent"] if run["kind"] == "run" else f"{run['agent']} ({run['kind']})",
            ago(run["started_at"]),
            duration((run["ended_at"] or time.time()) - run["started_at"]),
            run["step_count"],
            (run["error"] or "")[:200],
        )
        for run in items[:limit]
    )
    show(table(["run", "status", "agent", "started", "took", "steps", "error"], rows))
    return hint("There are more; raise --limit.") if len(items) > limit else None
