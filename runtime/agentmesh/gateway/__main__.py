from functools import partial

from agentmesh.gateway.app import run_gateway
from agentmesh.process import run_process
from agentmesh.settings import GatewaySettings

settings = GatewaySettings.from_env()
run_process(partial(run_gateway, settings), mesh=settings.mesh)
