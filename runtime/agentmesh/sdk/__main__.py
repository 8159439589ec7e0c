"""`python -m agentmesh.sdk module:name` serves a handler on $PORT."""

import os
import sys
from pathlib import Path

from agentmesh.process import Stop, run_process
from agentmesh.protocols.tracing.context import continuing_traces
from agentmesh.sdk.errors import BadHandler
from agentmesh.sdk.handlers import as_handler, find_handler
from agentmesh.sdk.server import serving_handler
from agentmesh.settings import AGENT_PORT

sys.path.insert(0, str(Path.cwd()))
try:
    handler = continuing_traces(as_handler(find_handler(sys.argv[1])))
except BadHandler as error:
    sys.exit(f"handler: {sys.argv[1]}: {error}")


async def serve(stop: Stop) -> None:
    async with serving_handler(handler, os.environ.get("HOST", "127.0.0.1"), int(os.environ.get("PORT", AGENT_PORT))):
        await stop.asked.wait()


run_process(serve, agent=os.environ.get("AGENTMESH_AGENT", ""))
