"""`agentmesh routes`."""

from urllib.parse import quote

import click

from agentmesh.cli.support.options import Target, json_option, targeted
lazy from agentmesh.cli.support.finding import connected
lazy from agentmesh.cli.support.screen import hint, show, show_json, table, text

_BAR = 10


@click.command()
@click.option("--reset", nargs=2, metavar="SOURCE TARGET", help="Forget what was learned about this route.")
@json_option
@targeted
def routes(target: Target, reset: tuple[str, str] | None, as_json: bool) -> None:
    """List each route's learned success rate, or reset one."""
    with connected(target) as gateway:
        if reset:
            route = gateway.caller.request("DELETE", "/v1/routes/" + "/".join(quote(name, safe="") for name in reset))
            return show_json(route) if as_json else show(text(f"Forgot the results of {' → '.join(reset)}."))
        items = gateway.caller.request("GET", "/v1/routes")["items"]
    if as_json:
        return show_json({"items": items})
    if not items:
        return hint("This mesh has no routes.")
    rows = [
        (
            route["source"],
            route["target"],
            text(_rate(route["success_ratio"]), "red" if route["skipping"] else "green" if route["samples"] else "dim"),
            route["samples"],
            text("skipped by learning" if route["skipping"] else "", "red"),
        )
        for route in items
    ]
    return show(table(["source", "target", "success", "results", ""], rows))


def _rate(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:4.0%} {'█' * round(ratio * _BAR):░<{_BAR}}"
