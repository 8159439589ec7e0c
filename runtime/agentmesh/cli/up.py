"""`agentmesh up`: serve a mesh on this machine."""

from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--port", type=click.IntRange(1, 65535), default=8080, show_default=True, help="The gateway's port.")
@click.option(
    "--data", type=click.Path(file_okay=False, path_type=Path), help="Where runs are kept.  [default: .agentmesh/MESH]"
)
@click.option("--nats", "nats_url", metavar="URL", help="Use this NATS server, and start none.")
def up(file: Path, port: int, data: Path | None, nats_url: str | None) -> None:
    """Serve a mesh until Ctrl-C, restarting what dies."""
    import asyncio

    from agentmesh.cli.hosting import host, print_line
    from agentmesh.local.mesh import LocalMesh
    from agentmesh.local.running import DATA_FOLDER
    from agentmesh.spec.load import LoadedMesh

    async def serve(loaded: LoadedMesh) -> None:
        folder = data or DATA_FOLDER / loaded.mesh.name
        async with LocalMesh(loaded, folder, print_line, port=port, nats_url=nats_url) as local:
            await local.ready()
            click.echo(f"{loaded.mesh.name} is up at {local.url}; its tokens are in {folder / 'running.json'}")
            await asyncio.Future()

    host(file, serve)
