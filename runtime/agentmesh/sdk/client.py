"""The client of a mesh's gateway or, within a handler, of its sidecar. `Client` is `AsyncClient` without `await`."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar, Concatenate, Self
from urllib.parse import quote

import httpx
from msgspec import convert

from agentmesh.sdk import binary
from agentmesh.sdk.errors import MeshError
from agentmesh.sdk.messaging import AgentId, DeliveryOutcome, DeliveryStatus, PublishAck, RunStatus, TopicId
from agentmesh.sdk.records import Run, Session
from agentmesh.sdk.threads import without_loop
from agentmesh.sdk.transport import Transport
from agentmesh.service.messages import Approval, Wait

_STATUSES: dict[str, DeliveryStatus | RunStatus] = {s: s for s in RunStatus} | {s: s for s in DeliveryStatus}


class AsyncClient:
    """A refused request raises `MeshError`. Approvals need a client with the approver's token."""

    _http_kind: ClassVar[type[httpx.Client | httpx.AsyncClient]] = httpx.AsyncClient

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        """The defaults are $AGENTMESH_URL and $AGENTMESH_TOKEN."""
        self._transport = Transport(self._http_kind, url, token)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def send_message(
        self,
        message: Any,
        recipient: AgentId | str,
        *,
        message_id: str | None = None,
        correlation_id: str | None = None,
        idempotency_key: str | None = None,
        session_id: str | None = None,
        timeout: float | None = None,
        wait: bool = True,
    ) -> DeliveryOutcome:
        """Deliver to one recipient. Each of the eight outcomes is returned, not raised."""
        to = recipient if isinstance(recipient, AgentId) else AgentId(recipient)
        ids = _ids(message_id, correlation_id, idempotency_key)
        body = binary.fields_of(message) | ids | {"agent": to.type, "key": to.key, "session_id": session_id}
        try:
            answer = await self.request("POST", "/v1/send", body | {"timeout": timeout}, wait="end" if wait else "none")
        except MeshError as refusal:
            if refusal.status is None:
                raise
            answer = {"status": refusal.status, "error": str(refusal), **ids}
            answer["retry_after_seconds"] = refusal.retry_after_seconds
        answer |= {"status": _STATUSES[answer["status"]], "response": binary.unpacked(answer.get("response"))}
        return DeliveryOutcome(**{name: answer.get(name) for name in DeliveryOutcome.__struct_fields__})

    async def publish_message(
        self,
        message: Any,
        topic: TopicId | str,
        *,
        message_id: str | None = None,
        correlation_id: str | None = None,
        idempotency_key: str | None = None,
        session_id: str | None = None,
    ) -> PublishAck:
        """Start a run at each subscriber."""
        to = topic if isinstance(topic, TopicId) else TopicId(topic)
        body = binary.fields_of(message) | _ids(message_id, correlation_id, idempotency_key)
        body |= {"topic": to.type, "route_key": to.route_key, "session_id": session_id}
        return convert(await self.request("POST", "/v1/publish", body), PublishAck)

    async def start_run(
        self,
        input: Any,
        *,
        agent: str | None = None,
        context: dict[str, Any] | None = None,
        session_id: str | None = None,
        idempotency_key: str | None = None,
        wait: Wait = "reply",
    ) -> Run:
        body = {"input": input, "agent": agent, "context": context, "session_id": session_id}
        body["idempotency_key"] = idempotency_key
        return convert(await self.request("POST", "/v1/runs", body, wait=wait), Run)

    async def get_run(self, run_id: str) -> Run:
        return await self.wait_for_run(run_id, "none")

    async def wait_for_run(self, run_id: str, until: Wait = "end", *, timeout: float | None = None) -> Run:
        """It also returns when the run can only go on through a person. `TimeoutError` leaves the run going."""
        return convert(await self.request("GET", _path("runs", run_id), wait=until, timeout=timeout), Run)

    async def cancel_run(self, run_id: str, reason: str = "") -> Run:
        return convert(await self.request("POST", _path("runs", run_id, "cancel"), {"reason": reason}), Run)

    async def retry_run(self, run_id: str, *, wait: Wait = "end") -> Run:
        """Make a failed run's failed steps again."""
        return convert(await self.request("POST", _path("runs", run_id, "retry"), wait=wait), Run)

    async def give_feedback(self, run_id: str, agent: str, *, success: bool) -> Run:
        body = {"agent": agent, "success": success}
        return convert(await self.request("POST", _path("runs", run_id, "feedback"), body), Run)

    async def get_session(self, session_id: str) -> Session:
        return convert(await self.request("GET", _path("sessions", session_id)), Session)

    async def list_approvals(self, run_id: str | None = None) -> list[Approval]:
        """All that wait, the oldest first."""
        pages = [await self.request("GET", "/v1/approvals", run_id=run_id)]
        while cursor := pages[-1]["next"]:
            pages.append(await self.request("GET", "/v1/approvals", run_id=run_id, cursor=cursor))
        return convert([item for page in pages for item in page["items"]], list[Approval])

    async def answer_approval(self, approval_id: str, yields: dict[str, Any], *, by: str = "unnamed") -> RunStatus:
        """Gives the status of the run after the answer."""
        answer = await self.request("POST", _path("approvals", approval_id), {"yields": yields, "by": by})
        return RunStatus(answer["status"])

    async def request(
        self, /, method: str, path: str, body: Any = None, *, timeout: float | None = None, **query: Any
    ) -> Any:
        """Any call of the HTTP API, and its answer as plain JSON."""
        return await self._transport.exchange(method, path, body, query, timeout)


class _Blocking(AsyncClient):
    _http_kind = httpx.Client


def _blocking[**P, T](
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Client, P], T]:
    @functools.wraps(method)
    def call(client: Client, /, *arguments: P.args, **options: P.kwargs) -> T:
        return without_loop(method(client._client, *arguments, **options))

    return call


class Client:
    """Threads may share one."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._client = _Blocking(url, token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _blocking(AsyncClient.close)
    send_message = _blocking(AsyncClient.send_message)
    publish_message = _blocking(AsyncClient.publish_message)
    start_run = _blocking(AsyncClient.start_run)
    get_run = _blocking(AsyncClient.get_run)
    wait_for_run = _blocking(AsyncClient.wait_for_run)
    cancel_run = _blocking(AsyncClient.cancel_run)
    retry_run = _blocking(AsyncClient.retry_run)
    give_feedback = _blocking(AsyncClient.give_feedback)
    get_session = _blocking(AsyncClient.get_session)
    list_approvals = _blocking(AsyncClient.list_approvals)
    answer_approval = _blocking(AsyncClient.answer_approval)
    request = _blocking(AsyncClient.request)


def _ids(message_id: str | None, correlation_id: str | None, idempotency_key: str | None) -> dict[str, Any]:
    return {"message_id": message_id, "correlation_id": correlation_id, "idempotency_key": idempotency_key}


def _path(*parts: str) -> str:
    # Dots too, or a session named ".." would be a step up the path.
    return "/v1/" + "/".join(quote(part, safe="").replace(".", "%2E") for part in parts)
