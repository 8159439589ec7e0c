"""`agentmesh up`: serve a mesh on this machine."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import click
lazy from rich.text import Text

from agentmesh.cli.support.options import Target
lazy from agentmesh.cli.support.hosting import hosted
lazy from agentmesh.cli.support.loading import load_mesh
lazy from agentmesh.cli.support.reloading import reload_on_save
lazy from agentmesh.cli.support.screen import hint, out, show, text
lazy from agentmesh.local.mesh import LocalMesh
lazy from agentmesh.local.running import DATA_FOLDER, NOTE
lazy from agentmesh.local.saves import Saves
lazy from agentmesh.routing.topology import Topology


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--port", type=click.IntRange(1, 65535), default=8080, show_default=True, help="The gateway's port.")
@click.option(
    "--data", type=click.Path(file_okay=False, path_type=Path), help="Where runs are kept.  [default: .agentmesh/MESH]"
)
@click.option(
    "--nats", "nats_url", metavar="URL", envvar="AGENTMESH_NATS_URL", help="Use this NATS server, and start none."
)
@click.option("--no-reload", is_flag=True, help="Ignore changes to FILE and to the agents' code.")
def up(file: Path, port: int, data: Path | None, nats_url: str | None, no_reload: bool) -> None:
    """Serve a mesh until Ctrl-C, restarting what dies and reloading what you save."""
    loaded = load_mesh(file)
    folder, saves = data or DATA_FOLDER / loaded.mesh.name, Saves(file, loaded)
    with suppress(KeyboardInterrupt), hosted(loaded, folder, port=port, nats_url=nats_url) as (mesh, call):
        _welcome(mesh, folder, Target(data=data))
        if not no_reload:
            reload_on_save(file, saves, mesh, call)
        while True:
            signal.pause()
    with suppress(OSError):
        hint("Stopped. Unfinished runs go on at the next start.")


def _welcome(mesh: LocalMesh, folder: Path, target: Target) -> None:

    def token(value: str, variable: str) -> str:
        # Output that is not a terminal tends to end up in a log.
        return f"${variable}" if os.environ.get(variable) else value if out.is_terminal else f"in {folder / NOTE}"

    spec = mesh.loaded.mesh
    agent = [] if Topology(spec).entry else ["--agent", next(iter(spec.agents))]
    rows = {
        "Token": token(mesh.token, "AGENTMESH_TOKEN"),
        "Approver token": token(mesh.approver_token, "AGENTMESH_APPROVER_TOKEN"),
        "Start a run": target.command("run", *agent, "--input", '{"text": "hello"}'),
        "See why": target.command("explain", "last"),
        "Watch": target.command("console"),
    }
    title = Text.assemble((spec.name, "bold"), " is up at ", (mesh.url, "bold green"), (". Ctrl-C stops it.", "dim"))
    show(title, *(text(f"  {name:16}", "dim") + text(value) for name, value in rows.items()))
