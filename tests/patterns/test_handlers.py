"""Python handlers in processes of their own: direct calls, a model's answer first, and an agent that is down."""

import psutil
import pytest

from tests.models.scripted import KEY, ScriptedServer
from tests.support.client import eventually
from tests.support.mesh import running

MESH = """
models:
  default: {base_url: URL, model: scripted}
agents:
  lead: {handler: "team:lead", prompt: Say who should help., retries: 0}
  north: {handler: "team:analyst", retries: 0}
  south: {handler: "team:analyst"}
"""
HANDLERS = """
import asyncio
import os
import time

from agentmesh import mesh_call

while os.path.exists("stay down"):
    time.sleep(0.05)


async def lead(llm_response, input_data, context):
    session_id = context.get("session_id")
    if "pick" in llm_response:
        return await mesh_call(from_agent="lead", to_agent=llm_response["pick"], data=input_data, session_id=session_id)
    calls = [mesh_call("lead", name, input_data, session_id=session_id) for name in ("north", "south")]
    return dict(zip(("north", "south"), await asyncio.gather(*calls)))


def analyst(input_data, context):
    return {"by": context["agent"], "for": context["sender"], **input_data}
"""


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    with ScriptedServer() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", KEY)
        with running(MESH.replace("URL", server.url), tmp_path_factory.mktemp("team"), {"team.py": HANDLERS}) as mesh:
            mesh.model = server.scripts["scripted"]
            yield mesh
        server.shutdown()


def test_a_handler_fans_out_by_direct_calls_within_its_session(mesh):
    mesh.model.says({"text": "both"})
    run = mesh.run({"q": 1}, agent="lead")
    answers = {name: {"by": name, "for": "lead", "q": 1} for name in ("north", "south")}
    assert run["result"] == {"lead": answers}
    path = f"/v1/sessions/{run['session_id']}"
    # A session is written just after the log.
    eventually(lambda: mesh.get(path)["agents"].keys() >= answers.keys())
    session = mesh.get(path)
    assert (session["input"], session["agents"]) == ({"q": 1}, answers | {"lead": answers})


def test_a_handler_calls_whom_the_model_picked(mesh):
    mesh.model.says({"pick": "south"}, {"pick": "west"})
    assert mesh.run(agent="lead")["result"] == {"lead": {"by": "south", "for": "lead"}}
    assert "undeliverable" in mesh.run(agent="lead")["error"]


def test_a_sidecar_waits_for_its_agent_unready_and_spends_no_attempts(mesh):
    sidecar = mesh.pids["north.0.sidecar"]
    readyz = f"http://127.0.0.1:{psutil.Process(sidecar).environ()['AGENTMESH_PORT']}/readyz"
    (mesh.folder / "stay down").touch()
    mesh.kill("north.0.agent")
    run = mesh.run(agent="north", wait="none")
    eventually(lambda: mesh.http.get(readyz).status_code == 503)
    (mesh.folder / "stay down").unlink()
    assert mesh.read(run, wait="end")["status"] == "completed"  # It has no retries.
    assert mesh.pids["north.0.sidecar"] == sidecar
