"""A2A's operations on the run log. Nothing is kept here, so any gateway replica answers for any task."""

import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, NoReturn

import msgspec
from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler, validate_request_params
from a2a.utils import errors
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.task import validate_page_size
from msgspec.structs import replace
from starlette.requests import Request

from agentmesh.bus.log import Position
from agentmesh.gateway.changes import changes
from agentmesh.gateway.listing_api import ListingApi, RunItem, RunsQuery
from agentmesh.payloads import BadJson
from agentmesh.protocols.a2a.parts import plain, value_of
from agentmesh.protocols.a2a.tasks import STATES, progress_of, task_of, updates_to
from agentmesh.routing.state import Status
from agentmesh.service.http import refusal_for
from agentmesh.service.messages import RunAnswer, RunRequest, Wait
from agentmesh.service.runs import Runs, Waiting

_STATUSES = {state: status for status, state in STATES.items()}
_THEIR_NAMES = {"idempotency_key": "messageId", "session_id": "contextId", "cursor": "pageToken"}


class Handler(RequestHandler):
    def __init__(self, runs: Runs, trace: Callable[[Request], str | None]) -> None:
        self._runs = runs
        self._trace = trace

    @validate_request_params
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        with _as_a2a_error(context):
            wait: Wait = "none" if params.configuration.return_immediately else "end"
            return await self._task(await self._start(params, context, wait))

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_error(context):
            async with aclosing(self._stream(await self._start(params, context, "none"), Status.WAITING)) as events:
                async for event in events:
                    yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_error(context):
            position = await self._runs.position(params.id)
            if position.state.ended_at:
                raise errors.UnsupportedOperationError(f"task {params.id} has ended; read it with GetTask")
            async with aclosing(self._stream(position)) as events:
                async for event in events:
                    yield event

    @validate_request_params
    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        with _as_a2a_error(context):
            return await self._task(await self._runs.position(params.id))

    @validate_request_params
    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        with _as_a2a_error(context, conflict=errors.TaskNotCancelableError):
            return await self._task(await self._runs.cancel(params.id))

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
        validate_page_size(size)
        if params.status and params.status not in _STATUSES:
            return types.ListTasksResponse(page_size=size)
        query = {"status": _STATUSES.get(params.status), "session_id": params.context_id, "cursor": params.page_token}
        with _as_a2a_error(context):
            page = await ListingApi(self._runs).list_runs(_checked(RunsQuery, _given(query) | {"limit": size}))
            now, since = time.time(), params.status_timestamp_after.ToMicroseconds() / 1e6
            items = [item for item in page.items if (item.ended_at or now) >= since]
            tasks = [await self._listed(item, now, params.include_artifacts) for item in items]
        more = page.next if len(items) == len(page.items) else None
        return types.ListTasksResponse(
            tasks=tasks, next_page_token=more, page_size=size, total_size=len(tasks) + bool(more)
        )

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("there is no extended card")

    async def _start(self, params: types.SendMessageRequest, context: ServerCallContext, wait: Wait) -> Position:
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        if task := params.message.task_id:
            await self._runs.position(task)
            raise errors.UnsupportedOperationError(
                f"taskId: task {task} takes no more messages, and only an approver can answer for a person;"
                " to start another task, leave taskId out"
            )
        request: Request = context.state["request"]
        return await self._runs.start(
            _run_request(params), Waiting(wait, request.is_disconnected), self._trace(request)
        )

    async def _task(self, position: Position) -> types.Task:
        return task_of(await self._runs.answer(position), position.state.ended_at or time.time())

    async def _listed(self, item: RunItem, now: float, with_artifacts: bool) -> types.Task:
        if with_artifacts and item.ended_at:
            return await self._task(await self._runs.position(item.run_id))
        return task_of(RunAnswer(item.run_id, item.status, None, {}, item.error, item.session_id), item.ended_at or now)

    async def _stream(self, first: Position, until: Status | None = None) -> AsyncGenerator[Event]:
        """The task, and then what has happened since, to the run's end or the status `until`."""
        state = first.state
        told = newest = await self._runs.answer(first)
        yield task_of(told, state.ended_at or time.time())
        if state.ended_at or state.status == until:
            return
        async with aclosing(changes(self._runs, state.origin.run)) as stream:
            async for change in stream:
                if isinstance(change, RunAnswer):
                    newest = change
                elif change:
                    if change.ended_at and (change.id in state.active or change.id > state.steps):
                        told = replace(told, status=Status.RUNNING)
                        yield progress_of(told, change)
                elif newest.status == until or self._runs.is_closing:
                    break
                elif (newest.status, newest.reply) != (told.status, told.reply):
                    told = newest
                    yield updates_to(task_of(newest, time.time()))[-1]
        for event in updates_to(task_of(newest, time.time())):
            yield event


def _run_request(params: types.SendMessageRequest) -> RunRequest:
    message = params.message
    metadata = plain(params.metadata) | plain(message.metadata)
    try:
        fields = {"input": value_of(message.parts), "idempotency_key": f"a2a:{message.message_id}"}
    except BadJson as error:
        raise errors.InvalidParamsError(f"parts: text of the media type application/json {error}") from None
    options = {"agent": metadata.get("agent"), "context": metadata.get("context"), "session_id": message.context_id}
    return _checked(RunRequest, fields | _given(options))


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _checked[T](kind: type[T], fields: dict[str, Any]) -> T:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise errors.InvalidParamsError(_in_their_words(str(error))) from None


def _in_their_words(message: str) -> str:
    for ours, theirs in _THEIR_NAMES.items():
        message = message.replace(ours, theirs)
    return message


@contextmanager
def _as_a2a_error(
    context: ServerCallContext, conflict: type[errors.A2AError] = errors.InvalidParamsError
) -> Iterator[None]:
    try:
        yield
    except errors.A2AError:
        raise
    except Exception as error:
        refusal = refusal_for(error)
        message = _in_their_words(str(refusal))
        if refusal.http_status in (413, 429) or refusal.http_status >= 500:
            context.state["request"].state.refusal = refusal
            raise errors.InternalError(message) from None
        if refusal.http_status == 404 and not refusal.outcome:
            raise errors.TaskNotFoundError(message) from None
        raise (conflict if refusal.http_status == 409 else errors.InvalidParamsError)(message) from None
