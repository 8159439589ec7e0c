"""`agentmesh run`: start a mesh, run it once, and stop."""

from pathlib import Path
from typing import Any

import click


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--input", "input_json", metavar="JSON", required=True, help="The entry agent's input.")
@click.option("--agent", help="Where the run begins, if not at the entry.")
@click.option("--json", "as_json", is_flag=True, help="Print the run as JSON.")
def run(file: Path, input_json: str, agent: str | None, as_json: bool) -> None:
    """Start a mesh, run it once, and stop."""
    import json
    import tempfile

    import httpx

    from agentmesh.cli.hosting import host, print_line
    from agentmesh.local.mesh import LocalMesh
    from agentmesh.payloads import BadJson, read_json
    from agentmesh.spec.load import LoadedMesh

    try:
        given = read_json(input_json.encode())
    except BadJson as error:
        raise click.BadParameter(f"{input_json[:100]!r} {error}", param_hint="--input") from None

    async def run_once(loaded: LoadedMesh) -> dict[str, Any]:
        with tempfile.TemporaryDirectory(prefix="agentmesh-") as data:
            async with LocalMesh(loaded, Path(data), print_line, sync=False) as local:
                await local.ready()
                headers = {"Authorization": f"Bearer {local.token}"}
                async with httpx.AsyncClient(
                    base_url=local.url, headers=headers, timeout=None, trust_env=False
                ) as http:
                    answer = await http.post("/v1/runs?wait=end", json={"input": given, "agent": agent})
                    if not answer.is_success:
                        raise click.ClickException(answer.json()["error"])
                    return dict((await http.get(f"/v1/runs/{answer.json()['run_id']}")).json())

    ended = host(file, run_once)
    if ended is None:
        raise SystemExit(130)
    click.echo(json.dumps(ended if as_json else ended["result"], indent=2))
    raise SystemExit(0 if ended["status"] == "completed" else 1)
