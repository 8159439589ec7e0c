"""The tools that MCP servers lend to a model for the length of one step."""

import logging
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INVALID_PARAMS, CallToolResult, TextContent, Tool

from agentmesh.calls import Activity, CallFailed
from agentmesh.llm.activity import recorded
from agentmesh.llm.limits import AnswerRefused, limited
from agentmesh.llm.secrets import Secret
from agentmesh.llm.text import UnreadableAnswer, excerpt, json_line, read_object
from agentmesh.llm.wire import ToolCall
from agentmesh.protocols.tracing.context import trace_headers
from agentmesh.spec.agent import ToolServer

MAX_RESULT_CHARS = 100_000
_MAX_LIST_PAGES = 100
_DETAIL_CHARS = 300
_CONNECT_SECONDS = 10.0

# The SDK logs what it cannot parse, and a server may echo its token. The same failures reach us, and are cleaned.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)


class _ToolError(Exception):
    """A call went wrong in a way that the model can mend, so it is told."""


@dataclass(frozen=True)
class _Server:
    url: str
    token: Secret
    client: Client

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except CallFailed, _ToolError:
            raise
        except Exception as error:  # The SDK passes on the errors of its transport, its parser and its validator.
            cause = _first(error)
            if isinstance(cause.__cause__, AnswerRefused):
                raise CallFailed(f"the answer of the MCP server {self.url} {cause.__cause__}") from None
            said = excerpt(self.token.strike(f"{type(cause).__name__}: {cause}"), _DETAIL_CHARS)
            raise CallFailed(f"no usable answer from the MCP server {self.url}: {said}", retryable=True) from None

    async def tools(self, allow: Sequence[str]) -> list[Tool]:
        offered: dict[str, Tool] = {}
        cursor = None
        for _ in range(_MAX_LIST_PAGES):
            page = await self.client.list_tools(cursor=cursor)
            offered |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                break
        if missing := [name for name in allow if name not in offered]:
            names = excerpt(self.token.strike(", ".join(offered)), _DETAIL_CHARS)
            raise CallFailed(f"tools.allow: the MCP server {self.url} has no tool {missing[0]!r}; it has {names}")
        return [offered[name] for name in dict.fromkeys(allow)]

    async def call(self, tool: str, arguments: dict[str, Any], meta: Any) -> str:
        with self.blamed():
            try:
                result = await self.client.call_tool(tool, arguments, meta=meta)
            except MCPError as error:
                if error.code == INVALID_PARAMS:
                    raise _ToolError(self.token.strike(error.message)) from None
                raise
        if result.is_error:
            raise _ToolError(self.token.strike(_text(result)) or "the tool failed")
        return self.token.strike_from_answer(_text(result))


class Toolbox:
    """The allowed tools, under names that a chat API accepts."""

    def __init__(self, idempotency_key: str) -> None:
        self.definitions: list[dict[str, Any]] = []
        self._tools: dict[str, tuple[_Server, str]] = {}
        self._meta = {"agentmesh.dev/idempotency-key": idempotency_key, **trace_headers()}

    def add(self, server: _Server, tool: Tool) -> None:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)[:64]
        while name in self._tools:
            name = f"{len(self._tools)}_{name}"[:64]
        self._tools[name] = server, tool.name
        function = {"name": name, "description": tool.description or "", "parameters": tool.input_schema}
        self.definitions.append({"type": "function", "function": function})

    async def call(self, call: ToolCall, activities: list[Activity]) -> str:
        """What the model is told in return."""
        server, tool = self._tools.get(call.function.name, (None, excerpt(call.function.name, 64)))
        with recorded(activities, "tool", tool) as activity:
            activity["detail"] = excerpt(call.function.arguments, _DETAIL_CHARS)
            try:
                if not server:
                    raise _ToolError(f"there is no such tool; choose from {', '.join(self._tools)}")
                result = await server.call(tool, _arguments(call), self._meta)
            except _ToolError as error:
                activity["error"] = excerpt(str(error), _DETAIL_CHARS)
                return excerpt(f"Error: {error}", MAX_RESULT_CHARS)
            activity["detail"] += f" -> {excerpt(result, _DETAIL_CHARS)}"
            return excerpt(result, MAX_RESULT_CHARS)


@asynccontextmanager
async def open_toolbox(servers: Sequence[ToolServer], idempotency_key: str) -> AsyncIterator[Toolbox]:
    toolbox = Toolbox(idempotency_key)
    try:
        async with AsyncExitStack() as stack:
            for spec in servers:
                server = await _prepare(spec, stack)
                with server.blamed():
                    await stack.enter_async_context(server.client)
                    for tool in await server.tools(spec.allow):
                        toolbox.add(server, tool)
            yield toolbox
    except ExceptionGroup as group:  # The SDK's task groups wrap whatever passes through them.
        if isinstance(cause := _first(group), CallFailed):
            raise cause from None
        raise CallFailed(f"the connection to an MCP server broke: {type(cause).__name__}", retryable=True) from None


async def _prepare(spec: ToolServer, stack: AsyncExitStack) -> _Server:
    token = Secret.required(spec.token, "tools.token", spec.url)
    headers = {"Authorization": f"Bearer {token.value}"} if token.value else {}
    http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS))
    await stack.enter_async_context(limited(http))
    # Our limit stands in for the SDK's, which is far lower and covers only answers that come as events.
    transport = streamable_http_client(
        spec.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
    )
    return _Server(spec.url, token, Client(transport))


def _arguments(call: ToolCall) -> dict[str, Any]:
    try:
        return read_object(call.function.arguments or "{}")
    except UnreadableAnswer as error:
        raise _ToolError(f"the arguments must be a JSON object: {error.problem}") from None


def _text(result: CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json_line(result.structured_content)
    return "\n".join(
        part.text if isinstance(part, TextContent) else f"[{part.type} left out]" for part in result.content
    )


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
