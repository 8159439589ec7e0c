"""The requests that wait for a person: listing them, and finding the one that is meant."""

import re
import time

from agentmesh.cli.support.gateway import LAST, Gateway
from agentmesh.cli.support.options import Target
from agentmesh.cli.support.screen import SHORT_ID, Failure, ago, duration, excerpt, hint, show, table
from agentmesh.routing.ids import RUN_ID_PATTERN
from agentmesh.service.messages import Approval


def show_requests(waiting: list[Approval], target: Target) -> None:
    if not waiting:
        return hint("Nothing waits for a person.")
    rows = (
        (_short(r), r.agent, ago(r.asked_at), f"in {duration(r.expires_at - time.time())}", excerpt(r.input))
        for r in waiting
    )
    show(table(["id", "agent", "asked", "expires", "input"], rows))
    return hint(f"Answer one with: {target.command('approve', _short(waiting[0]))}")


def find_request(gateway: Gateway, typed: str) -> Approval:
    """By its id, its run's id, the beginning of that, or `last`."""
    if re.fullmatch(f"{RUN_ID_PATTERN}-[0-9]+", typed):
        return gateway.request(typed)
    waiting, (run, _, step) = gateway.approver.list_approvals(), typed.partition("-")
    found = [r for r in waiting if run and r.run_id.startswith(run) and step in ("", r.id.rpartition("-")[2])]
    found = waiting[-1:] if typed == LAST else found
    if not found:
        raise Failure(f"no request that waits matches {typed[:100]!r}; `agentmesh approve` lists them")
    if len(found) > 1:
        raise Failure(f"several requests match {typed!r}; choose from {', '.join(map(_short, found[:10]))}")
    return found[0]


def _short(request: Approval) -> str:
    return request.id.replace(request.run_id, request.run_id[:SHORT_ID])
