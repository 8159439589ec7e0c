"""A running mesh as the commands use it: a client for each token, and runs found by the start of their ids."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Self

import httpx
from msgspec import convert

from agentmesh.cli.support.screen import SHORT_ID, Failure
from agentmesh.routing.explain.reports import Explanation
from agentmesh.routing.ids import is_run_id
from agentmesh.sdk.client import Client
from agentmesh.sdk.errors import MeshError
from agentmesh.service.messages import Approval

LAST = "last"
_LARGEST_PAGE = 500


class Gateway:
    """A context manager, within which a refusal ends the command with the gateway's own words."""

    def __init__(self, url: str, token: str | None, approver_token: str | None, *, is_forwarded: bool = False) -> None:
        self.url, self.token, self.approver_token = url, token, approver_token
        self.is_forwarded = is_forwarded
        """The URL lasts only as long as this command."""
        self._clients = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._clients.close()
        if isinstance(error, MeshError):
            raise Failure(str(error)) from None

    @cached_property
    def caller(self) -> Client:
        return self._client(self.token, "--token, or set AGENTMESH_TOKEN")

    @cached_property
    def approver(self) -> Client:
        return self._client(self.approver_token, "--approver-token, or set AGENTMESH_APPROVER_TOKEN")

    def runs(self, first_page: int = 20, **filters: Any) -> Iterator[dict[str, Any]]:
        """Open runs, and then ended ones by their ends, the newest first."""
        limit, cursor = min(first_page, _LARGEST_PAGE), None
        while True:
            page = self.caller.request("GET", "/v1/runs", limit=limit, cursor=cursor, **filters)
            yield from page["items"]
            if not (cursor := page["next"]):
                return
            limit = _LARGEST_PAGE

    def run_id(self, typed: str) -> str:
        """From a whole id, its beginning, or `last`."""
        typed = typed.strip().lower()
        if is_run_id(typed):
            return typed
        if typed == LAST:
            return self._last_started()
        if not re.fullmatch("[0-9a-f]+", typed):
            raise Failure(f"{typed[:100]!r} is no run's id; give one from `agentmesh runs`, its beginning, or `last`")
        found: dict[str, None] = {}
        for run in self.runs():
            if run["run_id"].startswith(typed):
                found[run["run_id"]] = None
                if len(typed) >= SHORT_ID or len(found) > 1:
                    break
        if len(found) > 1:
            raise Failure(f"several runs begin with {typed!r}, such as {' and '.join(found)}; type more of the id")
        if not found:
            raise Failure(f"no run begins with {typed[:100]!r}; `agentmesh runs` lists them")
        return next(iter(found))

    def read(self, run_id: str) -> dict[str, Any]:
        """The run with its steps and their outputs."""
        return dict(self.caller.request("GET", f"/v1/runs/{run_id}"))

    def explain(self, run_id: str) -> Explanation:
        return convert(self.caller.request("GET", f"/v1/runs/{run_id}/explain"), Explanation)

    def request(self, request_id: str) -> Approval:
        """A request that waits for a person."""
        return convert(self.approver.request("GET", f"/v1/approvals/{request_id}"), Approval)

    def _last_started(self) -> str:
        started_at, run_id = 0.0, ""
        for run in self.runs():
            if run["ended_at"] and run["ended_at"] < started_at:
                break
            started_at, run_id = max((started_at, run_id), (run["started_at"], run["run_id"]))
        if not run_id:
            raise Failure("this mesh has had no run yet; start one with `agentmesh run --input JSON`")
        return run_id

    def _client(self, token: str | None, how_to_give_it: str) -> Client:
        if not (token and token.strip()):
            raise Failure(f"this needs a token for {self.url}; give {how_to_give_it}")
        if not (token.isascii() and token.strip().isprintable()):
            raise Failure(f"the token has a character that no token has; copy it again, and give {how_to_give_it}")
        try:
            return self._clients.enter_context(Client(self.url, token))
        except httpx.InvalidURL as error:
            raise Failure(f"{self.url!r} is no address ({error}); write it as http://127.0.0.1:8080") from None
