"""`agentmesh run`: one run, on a mesh that is started for it or on one that is up."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import click

from agentmesh.cli.support.options import Json, Target, json_option, no_wait_option, request_options, targeted
lazy from agentmesh.cli.support.finding import connected
lazy from agentmesh.cli.support.following import follow, report
lazy from agentmesh.cli.support.gateway import Gateway
lazy from agentmesh.cli.support.hosting import hosted_once
lazy from agentmesh.cli.support.screen import hint, show, show_json

_OBJECT = Json(must_be_object=True)


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--input", "-i", "given", type=Json(), required=True, help="The input: JSON, @FILE, or - for stdin.")
@click.option("--agent", metavar="NAME", help="Where the run begins, if not at the entry.")
@click.option("--values", "context", type=_OBJECT, help="The caller's context, which conditions and prompts can read.")
@click.option("--answer", type=(str, _OBJECT), multiple=True, metavar="AGENT JSON", help="A human agent's answer.")
@request_options
@no_wait_option
@json_option
@targeted
def run(
    target: Target,
    file: Path | None,
    given: Any,
    answer: tuple[tuple[str, dict[str, Any]], ...],
    no_wait: bool,
    as_json: bool,
    **request: Any,
) -> None:
    """Start a run, show its progress, and print its result.

    With FILE, the mesh is started for this run and stopped after it. Without, the run goes to a mesh that is up.

    Exits with 0 if the run completed, 1 if it did not, and 3 if it waits for a person.
    """
    if (target.kube_context or "").startswith(("{", "@")):
        raise click.UsageError("--context names a kubeconfig context; give the caller's context with --values")
    if file and (no_wait or any(target)):
        raise click.UsageError("FILE starts a mesh for one run; leave it out to use a mesh that is up")

    run_id = None
    try:
        with _gateway(file, target) as gateway:
            started = gateway.caller.start_run(given, wait="none", **request)
            if no_wait:
                return show_json(started) if as_json else show(started.run_id)
            # Whoever starts a run on a shared mesh is not thereby the one who should approve it.
            ended = follow(gateway, run_id := started.run_id, dict(answer), may_ask=bool(file))
            code = report(gateway, ended, as_json)
    except KeyboardInterrupt:
        if run_id and not file:
            hint(f"The run goes on. End it with: {target.command('cancel', run_id)}")
        raise
    for step in (step for step in ended.steps if step.status == "waiting"):
        hint(_how_to_answer(step.agent, None if file else target.command("approve", f"{run_id}-{step.id}")))
    raise SystemExit(code)


def _gateway(file: Path | None, target: Target) -> AbstractContextManager[Gateway]:
    return hosted_once(file) if file else connected(target)


def _how_to_answer(agent: str, command: str | None) -> str:
    if command:
        return f"It waits for a person, as {agent}. Answer with: {command}"
    return (
        f"It waited for a person, as {agent}, and has stopped with its mesh. Run it on a terminal, add "
        f"--answer {agent} JSON, or keep the mesh going with `agentmesh up`."
    )
