"""`agentmesh init`."""

import os
import shlex
from pathlib import Path

import click

lazy from agentmesh.spec.fields import mesh_name_from

_STARTER = Path(__file__).with_name("starter")


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Write a small mesh that works, with its agents and a test.

    It goes in FOLDER, or here. No file is ever overwritten.
    """
    name = mesh_name_from(folder.resolve().name)
    templates = {folder / template.stem: template for template in sorted(_STARTER.glob("*.template"))}
    if taken := [str(path) for path in templates if os.path.lexists(path)]:
        raise click.ClickException(f"there is already {', '.join(taken)}; name a new folder: agentmesh init FOLDER")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, template in templates.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(template.read_text(encoding="utf-8").replace("$NAME", name))
    except OSError as error:
        raise click.ClickException(f"cannot write {error.filename} ({error.strerror}); name another folder") from None
    click.echo(f"Wrote {', '.join(path.name for path in templates)}. Next:\n")
    commands = [
        *([] if folder == Path() else [f"cd {shlex.quote(str(folder))}"]),
        """agentmesh run mesh.yaml --input '{"text": "Please refund 250"}'""",
        "agentmesh up mesh.yaml",
        "pytest",
    ]
    click.echo("\n".join(f"  {click.style(command, bold=True)}" for command in commands))
