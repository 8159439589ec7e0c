"""`agentmesh check`."""

import json
from pathlib import Path

import click

lazy from agentmesh.spec.load import load
lazy from agentmesh.spec.problems import InvalidMesh, Problem

_COLOURS = {"error": "red", "warning": "yellow"}


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for scripts.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--ignore", multiple=True, metavar="CODE", help="Leave out the warnings with this code. Repeatable.")
def check(files: tuple[Path, ...], as_json: bool, strict: bool, ignore: tuple[str, ...]) -> None:
    """Find the mistakes in each mesh before it runs.

    Exits with 0 if all can run, with 1 if there is an error, and with 2 if the command is mistyped.
    """
    problems = [p for file in files for p in _problems_in(file) if p.severity == "error" or p.code not in ignore]
    errors = sum(problem.severity == "error" for problem in problems)
    failed = bool(problems if strict else errors)
    if as_json:
        click.echo(json.dumps({"ok": not failed, "problems": [_as_json(problem) for problem in problems]}, indent=2))
    else:
        for problem in problems:
            click.echo(_as_text(problem))
        found = f"{_count(errors, 'error')}, {_count(len(problems) - errors, 'warning')}" if problems else "no problems"
        click.secho(f"{_count(len(files), 'file')} checked: {found}", fg="red" if failed else "green")
    raise SystemExit(int(failed))


def _problems_in(file: Path) -> list[Problem]:
    try:
        return load(file).warnings
    except InvalidMesh as invalid:
        return invalid.problems


def _as_json(problem: Problem) -> dict[str, object]:
    return {**vars(problem), "field": problem.field}


def _as_text(problem: Problem) -> str:
    place = click.style(problem.place, bold=True)
    severity = click.style(problem.severity, fg=_COLOURS[problem.severity], bold=True)
    what = ": ".join(filter(None, (problem.field, problem.message)))
    code = click.style(f"[{problem.code}]", dim=True)
    return f"{place}: {severity}: {what} {code}\n    {click.style(problem.suggestion, fg='cyan')}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
