"""A mesh as an MCP server. It keeps no session, so any gateway replica answers."""

import logging
import time
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from mcp import MCPError, types
from mcp.server import ServerRequestContext, lowlevel
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from msgspec import Meta, Struct, json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from agentmesh.bus.log import Position
from agentmesh.calls import Outcome
from agentmesh.payloads import MAX_BODY_BYTES, BadJson, read_json
from agentmesh.protocols.entrances import description_of, entrances
from agentmesh.routing.state import Status
from agentmesh.service.http import read_body, refusal_for
from agentmesh.service.messages import CancelRequest, Id, RunRequest, Wait
from agentmesh.service.refusal import Refusal
from agentmesh.service.runs import Runs, Waiting

Context = ServerRequestContext[Any, Request]

# The SDK logs each request that it refuses, with pieces of its payload.
logging.getLogger("mcp.server").setLevel(logging.CRITICAL)

_Wait = Annotated[Wait, Meta(description="Wait for the run's end, only for its reply, or not at all.")]
_Patience = Annotated[float, Meta(gt=0, le=3600, description="After about this long, get the run as it stands.")]
_PATIENCE_SECONDS = 45.0
"""Less than the minute after which common clients give up on a tool."""


class StartRun(RunRequest, kw_only=True):
    input: Annotated[Any, Meta(description="What the first agent is given: usually a JSON object.")]
    wait: _Wait = "end"
    wait_seconds: _Patience = _PATIENCE_SECONDS


class GetRun(Struct, forbid_unknown_fields=True):
    run_id: Id
    wait: _Wait = "end"
    wait_seconds: _Patience = _PATIENCE_SECONDS


class CancelRun(CancelRequest, kw_only=True):
    run_id: Id


_ARGUMENTS: dict[str, type[Struct]] = {"start_run": StartRun, "get_run": GetRun, "cancel_run": CancelRun}


class Server:
    def __init__(self, runs: Runs, trace: Callable[[Request], str | None]) -> None:
        self._runs = runs
        self._trace = trace
        self._mcp = lowlevel.Server("agentmesh", on_list_tools=self._list_tools, on_call_tool=self._call_tool)

    async def answer(self, request: Request) -> Response:
        body = await read_body(request)
        try:
            read_json(body)
        except BadJson as error:
            raise Refusal(400, f"the body {error}", Outcome.SERIALIZATION_ERROR) from None
        request.state.has_left = request.is_disconnected
        return _Exchange(self._mcp, body)

    async def _list_tools(self, context: Context, params: Any) -> types.ListToolsResult:
        plan = await self._runs.revisions.current.get()
        starts = "".join(f"\n- {name}: {description}" for name, description in entrances(plan).items())
        start = (
            f"{description_of(plan.mesh)}\nStarts a run and gives its result. If its status is `running`, or `waiting`"
            " for a person, read it later with get_run, and do not start it again.\n"
            + ("It starts at:" if plan.topology.entry else "Set `agent` to one of:")
        )
        return types.ListToolsResult(
            tools=[
                _tool("start_run", start + starts),
                _tool("get_run", "Gives a run's status and result.", read_only_hint=True),
                _tool("cancel_run", "Ends a run that is running or waiting.", idempotent_hint=True),
            ]
        )

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in _ARGUMENTS:
            message = f"name: no tool {params.name[:100]!r}; choose from {', '.join(_ARGUMENTS)}"
            raise MCPError(types.INVALID_PARAMS, message)
        try:
            position = await self._perform(msgspec.convert(params.arguments or {}, _ARGUMENTS[params.name]), context)
            answer = await self._runs.answer(position)
        except Exception as error:
            said = f"arguments: {error}" if isinstance(error, msgspec.ValidationError) else str(refusal_for(error))
            return types.CallToolResult(content=[types.TextContent(text=said)], is_error=True)
        text = json.encode(answer)
        return types.CallToolResult(
            content=[types.TextContent(text=text.decode())],
            structured_content=json.decode(text),
            is_error=answer.status == Status.FAILED,
        )

    async def _perform(self, arguments: Struct, context: Context) -> Position:
        assert context.request
        if isinstance(arguments, CancelRun):
            return await self._runs.cancel(arguments.run_id, arguments.reason)
        assert isinstance(arguments, StartRun | GetRun)
        waiting = _waiting(arguments, context.request)
        if isinstance(arguments, GetRun):
            return await self._runs.wait(arguments.run_id, waiting)
        # How long it waits is no part of a request, which an idempotency key must repeat exactly.
        request = RunRequest(**{name: getattr(arguments, name) for name in RunRequest.__struct_fields__})
        return await self._runs.start(request, waiting, self._trace(_with_trace(context.request, context.meta)))


class _Exchange(Response):
    """The SDK's answer to a request whose body we have read."""

    def __init__(self, server: lowlevel.Server[Any], body: bytes) -> None:
        self._manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=MAX_BODY_BYTES
        )
        self._unread: list[Message] = [{"type": "http.request", "body": body}]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_again() -> Message:
            return self._unread.pop() if self._unread else await receive()

        async with self._manager.run():
            await self._manager.handle_request(scope, receive_again, send)


def _tool(name: str, description: str, **hints: Any) -> types.Tool:
    (schema,) = json.schema_components([_ARGUMENTS[name]])[1].values()
    return types.Tool(
        name=name, description=description, input_schema=schema, annotations=types.ToolAnnotations(**hints)
    )


def _waiting(arguments: StartRun | GetRun, request: Request) -> Waiting:
    deadline = time.monotonic() + arguments.wait_seconds

    async def has_left() -> bool:
        return time.monotonic() >= deadline or bool(await request.state.has_left())

    return Waiting(arguments.wait, has_left)


def _with_trace(request: Request, meta: Any) -> Request:
    """MCP carries the trace's context in `_meta`, where HTTP has a header."""
    given = (meta or {}).get("traceparent")
    return Request({"type": "http", "headers": [(b"traceparent", str(given).encode())]}) if given else request
