"""`agentmesh approve`."""

from typing import Any

import click

from agentmesh.cli.support.options import Json, Target, json_option, targeted
lazy from agentmesh.cli.support import forms
lazy from agentmesh.cli.support.finding import connected
lazy from agentmesh.cli.support.inbox import find_request, show_requests
lazy from agentmesh.cli.support.screen import SHORT_ID, has_a_person, show, show_json, status, text


@click.command()
@click.argument("request_id", metavar="[ID]", required=False)
@click.argument("words", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--yields", type=Json(must_be_object=True), help="The answer: JSON, @FILE, or - for stdin.")
@click.option("--by", metavar="NAME", help="Who answers.  [default: your user name]")
@json_option
@targeted
def approve(
    target: Target,
    request_id: str | None,
    words: tuple[str, ...],
    yields: dict[str, Any] | None,
    by: str | None,
    as_json: bool,
) -> None:
    """Answer a request that waits for a person, or list those that wait.

    ID is a request's id, its run's id, the beginning of that, or `last`. Without an answer, a terminal asks for one.
    """
    if request_id is None and yields is not None:
        raise click.UsageError("--yields needs an ID; `agentmesh approve` lists them")
    with connected(target) as gateway:
        if request_id is None:
            waiting = gateway.approver.list_approvals()
            return show_json({"items": waiting}) if as_json else show_requests(waiting, target)
        request, by = find_request(gateway, request_id.strip().lower()), by or forms.user_name()
        if words or yields is not None:
            answer = (yields or {}) | forms.yields_from(words, request)
            after: str = gateway.approver.answer_approval(request.id, answer, by=by)
        elif has_a_person():
            after = forms.ask(gateway.approver, request, by)
        else:
            raise click.UsageError(f"there is no terminal to ask on; {forms.usage_of(request)}")
    if as_json:
        return show_json({"id": request.id, "run_id": request.run_id, "status": after, "by": by})
    return show(text(f"Answered as {by}. Run {request.run_id[:SHORT_ID]} is ") + status(after) + ".")
