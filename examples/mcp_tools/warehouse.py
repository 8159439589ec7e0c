"""An MCP server: `python warehouse.py PORT`."""

import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("warehouse")
stock = {"lamp": 12, "desk": 3}


@server.tool()
def count_stock(item: str) -> int:
    """How many of an item are in stock. Name it in the singular, such as `desk`."""
    return stock.get(item, 0)


@server.tool()
def write_off(item: str) -> int:
    """Removes all of an item from the stock."""
    return stock.pop(item, 0)


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1]))
