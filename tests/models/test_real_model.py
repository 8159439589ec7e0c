"""The examples, against the server that $OPENAI_BASE_URL and $AGENTMESH_MODEL name.

That model may be tiny, so these tests check the protocol and the shapes, and never its judgement.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from agentmesh.local.ports import free_port
from tests.support.client import eventually
from tests.support.mesh import running

pytestmark = [pytest.mark.outside, pytest.mark.timeout(600)]
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def real_model():
    for name in ("OPENAI_BASE_URL", "AGENTMESH_MODEL"):
        assert os.environ.get(name), f"set ${name} to run these tests"


def finished(mesh, input):
    run = mesh.run(input, wait="none")
    eventually(lambda: mesh.read(run)["status"] != "running", seconds=500)
    return mesh.read(run)


def assert_the_model_answered(step):
    assert step["status"] == "delivered", step["error"]
    assert not step["problems"]
    assert step["activities"][0]["input_tokens"] > 0
    assert step["activities"][0]["output_tokens"] > 0


def test_model_agents(tmp_path):
    with running(EXAMPLES / "model_agent/mesh.yaml", tmp_path) as mesh:
        run = finished(mesh, {"ticket": "I was charged twice."})
    assert [step["agent"] for step in run["steps"]] == ["triage", "writer"], run["error"]
    for step in run["steps"]:
        assert_the_model_answered(step)
    assert run["reply"]["triage"]["category"] in ("billing", "technical", "other")
    assert isinstance(run["reply"]["writer"]["reply"], str)


def test_narration(tmp_path):
    with running(EXAMPLES / "narration/mesh.yaml", tmp_path) as mesh:
        run = finished(mesh, {"ticket": "Charged twice again. I want to cancel."})
    [narration] = [step for step in run["steps"] if step["role"] == "narration"]
    assert_the_model_answered(narration)
    assert run["status"] == "completed"
    assert run["result"].keys() == {"billing", *narration["output"]["targets"]}


def test_a_router(tmp_path):
    with running(EXAMPLES / "router/mesh.yaml", tmp_path) as mesh:
        run = finished(mesh, {"message": "I was charged twice."})
    decisions, turns = run["steps"][::2], run["steps"][1::2]
    for step in decisions:
        assert_the_model_answered(step)
    assert [step["output"]["agent_id"] for step in decisions[:-1]] == [step["agent"] for step in turns]
    assert run["status"] == "completed" or "max_handoffs" in run["error"]
    assert isinstance(run["result"]["desk"]["message"], str)


def test_a_model_with_tools(tmp_path):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    text = (EXAMPLES / "mcp_tools/mesh.yaml").read_text().replace("8765", str(port))
    with subprocess.Popen([sys.executable, EXAMPLES / "mcp_tools/warehouse.py", str(port)]) as warehouse:
        try:
            eventually(is_listening)
            with running(text, tmp_path) as mesh:
                run = finished(mesh, {"question": "How many lamps are in stock?"})
        finally:
            warehouse.kill()
    assert_the_model_answered(run["steps"][0])
    assert isinstance(run["result"]["clerk"]["in_stock"], int)
