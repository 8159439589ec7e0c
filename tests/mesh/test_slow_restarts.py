"""An agent that is slow to come back, as a container is, and the drain that Kubernetes asks for before it stops one."""

import signal

import httpx

from tests.support.client import eventually
from tests.support.mesh import running

LATE = """
import os, pathlib, time
while pathlib.Path("hold").exists():
    time.sleep(0.05)

def echo(given, context):
    return given

def die(given, context):
    pathlib.Path("hold").touch()
    print("attempt", context["attempt"], flush=True)
    os._exit(1)
"""


def test_a_message_that_kills_gets_no_new_retries_when_its_agent_is_slow_to_return(tmp_path):
    def said(words):
        return [line for line in mesh.output if words in line]

    with running({"agents": {"a": {"handler": "late:die", "retries": 1}}}, tmp_path, {"late.py": LATE}) as mesh:
        run = mesh.run(wait="none")
        eventually(lambda: said("refuses connections"))
        (tmp_path / "hold").unlink()
        eventually(lambda: mesh.read(run)["ended_at"] or len(said("refuses connections")) > 1)
        assert mesh.read(run)["status"] == "failed"
        assert said("agent: attempt") == ["a.0.agent: attempt 1", "a.0.agent: attempt 2"]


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
