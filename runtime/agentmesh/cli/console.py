"""`agentmesh console`."""

import signal
from urllib.parse import urlencode

import click

from agentmesh.cli.support.options import Target, targeted
lazy from agentmesh.cli.support.browser import open_privately
lazy from agentmesh.cli.support.finding import connected
lazy from agentmesh.cli.support.screen import hint, show, text


@click.command()
@click.option("--print", "only_print", is_flag=True, help="Print the address, tokens included, and open no browser.")
@targeted
def console(target: Target, only_print: bool) -> None:
    """Open the mesh's console in a browser, signed in.

    For a cluster it forwards a port until Ctrl-C.
    """
    with connected(target) as gateway:
        # After the `#`, which a browser keeps to itself.
        tokens = {"token": gateway.token, "approver_token": gateway.approver_token}
        address = f"{gateway.url}/console#{urlencode({name: token for name, token in tokens.items() if token})}"
        if only_print or not open_privately(address):
            show(text(address))
        else:
            hint(f"Opened {gateway.url}/console")
        if gateway.is_forwarded:
            hint("The port is forwarded until Ctrl-C.")
            signal.pause()
