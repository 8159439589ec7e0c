import sys
from functools import partial

from agentmesh.process import run_process
from agentmesh.settings import SidecarSettings

# nats-py imports aiohttp if it is installed, for WebSockets alone. That would be a sixth of a sidecar's memory.
sys.modules["aiohttp"] = None  # type: ignore[assignment]

from agentmesh.sidecar.app import run_sidecar  # noqa: E402

settings = SidecarSettings.from_env()
run_process(partial(run_sidecar, settings), mesh=settings.mesh, agent=settings.agent)
