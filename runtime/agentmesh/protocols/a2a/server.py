"""A mesh as an A2A agent: its card, and JSON-RPC by the SDK's dispatcher, within the limits of the plain API."""

import logging
from collections.abc import Callable
from typing import Any

from a2a.server.context import ServerCallContext
from a2a.server.jsonrpc_models import InvalidRequestError, JSONParseError, JSONRPCError
from a2a.server.request_handlers.response_helpers import agent_card_to_dict, build_error_response
from a2a.server.routes import DefaultServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agentmesh.payloads import BadJson, read_json
from agentmesh.protocols.a2a import parts
from agentmesh.protocols.a2a.handler import Handler
from agentmesh.protocols.a2a.tasks import card_of
from agentmesh.service.http import read_body
from agentmesh.service.runs import Runs

_MAX_VALUES = 2 * parts.MAX_VALUES
_DOES_NOT_FIT = (
    f"the body has over {_MAX_VALUES} values, is nested too deeply, or has an integer above 2^53;"
    " put such data into one data part"
)

# The SDK logs each request that it refuses, with pieces of its payload. The caller is told, and our own faults logged.
logging.getLogger("a2a").setLevel(logging.CRITICAL)


class Server:
    def __init__(self, runs: Runs, trace: Callable[[Request], str | None]) -> None:
        self._runs = runs
        self._dispatcher = JsonRpcDispatcher(Handler(runs, trace), _WithRequest(), enable_v0_3_compat=True)

    async def card(self, request: Request) -> Response:
        """It names the address by which the caller came, which is one that the caller can reach."""
        is_secure = request.headers.get("x-forwarded-proto", "").startswith("https")
        url = request.url.replace(scheme="https" if is_secure else "http", path="/a2a", query="")
        card = card_of(await self._runs.revisions.current.get(), str(url))
        return JSONResponse(agent_card_to_dict(card), headers={"Cache-Control": "private, no-cache"})

    async def answer(self, request: Request) -> Response:
        try:
            document = read_json(await read_body(request))
        except BadJson as error:
            return _refused(JSONParseError(message=f"the body {error}"))
        parts.protect_data(document)
        if not parts.fits(document, parts.MAX_DEPTH + parts.ENVELOPE_DEPTH, _MAX_VALUES):
            return _refused(InvalidRequestError(message=_DOES_NOT_FIT))
        call = _Call(request, document)
        response: Response = await self._dispatcher.handle_requests(call)
        # JSON-RPC has no code for "too large" or "try again", and HTTP clients and proxies know what to do with these.
        if refusal := getattr(call.state, "refusal", None):
            raise refusal
        return response


class _Call(Request):
    """A request whose body has been read."""

    def __init__(self, request: Request, document: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._document = document

    async def json(self) -> Any:
        return self._document


class _WithRequest(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["request"] = request
        return context


def _refused(error: JSONRPCError) -> Response:
    return JSONResponse(build_error_response(None, error))
