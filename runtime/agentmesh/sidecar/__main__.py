from functools import partial

from agentmesh.process import run_process
from agentmesh.settings import SidecarSettings
from agentmesh.sidecar.app import run_sidecar

settings = SidecarSettings.from_env()
run_process(partial(run_sidecar, settings), mesh=settings.mesh, agent=settings.agent)
