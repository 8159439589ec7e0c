"""A drain, as Kubernetes asks for it before it stops the agent's container."""

import signal

import httpx

from tests.support.client import eventually
from tests.support.mesh import running

LATE = """
import pathlib, time
while pathlib.Path("hold").exists():
    time.sleep(0.05)

def echo(given, context):
    return given
"""


def test_a_drain_while_the_agent_is_down_ends_with_the_agents_return(tmp_path):
    with running({"agents": {"a": {"handler": "late:echo"}}}, tmp_path, {"late.py": LATE}) as mesh:
        drain = mesh.environment("a.0.agent")["AGENTMESH_URL"] + "/drain"
        (tmp_path / "hold").touch()
        mesh.kill("a.0.agent", signal.SIGKILL)
        run = mesh.run({"n": 1}, wait="none")
        eventually(lambda: any("refuses connections" in line for line in mesh.output))
        assert httpx.get(drain, timeout=60, trust_env=False).is_success
        (tmp_path / "hold").unlink()
        assert mesh.read(run, wait="end")["result"] == {"a": {"n": 1}}
        assert mesh.read(run)["steps"][0]["attempts"] == 1
