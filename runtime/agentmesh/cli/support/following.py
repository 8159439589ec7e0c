"""Seeing a run through: its steps as they happen, the questions for a person, and how it ended."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rich.console import Group
from rich.live import Live

from agentmesh.cli.support import forms
from agentmesh.cli.support.gateway import Gateway
from agentmesh.cli.support.options import Exit
from agentmesh.cli.support.screen import err, has_a_person, show, show_json, text
from agentmesh.cli.support.story import Steps, headline, story
from agentmesh.routing.explain.reports import Explanation
from agentmesh.routing.state import Status
from agentmesh.sdk.errors import MeshError

_LOOK_SECONDS = 0.15
_OUTAGE_SECONDS = 30.0
"""How long a gateway may be away, as in a restart, before we stop waiting for it."""


def follow(gateway: Gateway, run_id: str, answers: Mapping[str, dict[str, Any]], *, may_ask: bool) -> Explanation:
    """Until it ends, or waits for a person who is not there. `answers` are given for the human agents they name."""
    may_ask = may_ask and has_a_person()
    while True:
        run = _until_settled(gateway, run_id)
        if run.status != Status.WAITING or not (answers or may_ask) or not gateway.approver_token:
            return run
        waiting = [step for step in run.steps if step.status == "waiting" and (may_ask or step.agent in answers)]
        if not waiting:
            return run
        _answer(gateway, run, f"{run_id}-{waiting[0].id}", answers.get(waiting[0].agent))


def report(gateway: Gateway, run: Explanation, as_json: bool) -> Exit:
    """The story goes beside the result, so that a pipe gets the result alone."""
    detail = gateway.read(run.run_id)
    if as_json:
        show_json(detail)
    else:
        show(story(run), "", on=err)
        if detail["result"] or run.status == Status.COMPLETED:
            show_json(detail["result"])
    return Exit.after(run.status)


def _answer(gateway: Gateway, run: Explanation, request_id: str, yields: dict[str, Any] | None) -> None:
    try:
        if yields is not None:
            gateway.approver.answer_approval(request_id, yields, by=forms.user_name())
        else:
            request = gateway.request(request_id)
            show(headline(run), Steps(run, newest=10), on=err)
            forms.ask(gateway.approver, request, forms.user_name())
            show("", on=err)
    except MeshError as error:
        if error.http_status != 409:
            raise
        show(text(error, "yellow"), on=err)


def _until_settled(gateway: Gateway, run_id: str) -> Explanation:
    heard_at, patience = time.monotonic(), _LOOK_SECONDS if err.is_terminal else _OUTAGE_SECONDS / 2
    with Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        while True:
            try:
                with suppress(TimeoutError):
                    gateway.caller.wait_for_run(run_id, timeout=patience)
                asked_at = time.monotonic()
                run, heard_at = gateway.explain(run_id), time.monotonic()
            except MeshError as error:
                if error.http_status not in (None, 503) or time.monotonic() - heard_at > _OUTAGE_SECONDS:
                    raise
                time.sleep(_LOOK_SECONDS)
                continue
            if run.status != Status.RUNNING:
                return run
            if err.is_terminal:
                live.update(Group(headline(run), Steps(run, newest=max(err.height // 2, 1))), refresh=True)
                # A long run takes long to read, so it is read less often.
                patience = max(_LOOK_SECONDS, 4 * (heard_at - asked_at))
