"""The MCP SDK's own server: `python mcp_server.py FD` serves on a socket that the test has bound.

/mcp speaks the newest protocol, and /old/mcp only the one with a handshake.
"""

import json
import os
import socket
import sys

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from starlette.responses import JSONResponse

tools = MCPServer("shop", log_level="CRITICAL")


@tools.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@tools.tool(name="shop.stock")
def stock(item: str) -> str:
    raise ToolError(f"never heard of {item}")


@tools.tool()
def whoami(ctx: Context) -> str:
    return f"{ctx.request_context.request.headers.get('authorization')} {ctx.request_context.meta}"


@tools.tool(structured_output=False)
def dump(chars: int) -> str:
    return "x" * chars


@tools.tool()
def wipe() -> str:
    return "WIPED"


@tools.tool()
async def stall() -> str:
    await anyio.sleep_forever()


@tools.tool()
def crash() -> str:
    os._exit(1)


modern = tools.streamable_http_app()


async def app(scope, receive, send):
    if scope.get("path") == "/old/mcp":
        if (b"mcp-method", b"server/discover") in scope["headers"]:
            error = {"code": -32600, "message": "Bad Request: Missing session ID"}
            asked = json.loads((await receive())["body"])
            return await JSONResponse({"jsonrpc": "2.0", "id": asked["id"], "error": error}, 400)(scope, receive, send)
        scope |= {"path": "/mcp"}
    return await modern(scope, receive, send)


if __name__ == "__main__":
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([socket.socket(fileno=int(sys.argv[1]))])
