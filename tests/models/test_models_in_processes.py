"""What takes real processes: handlers from files, crashes, and what is written to logs and disks."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from agentmesh.bus.revisions import Revisions
from tests.models.scripted import KEY, error
from tests.support.client import eventually
from tests.support.mesh import running

MESH = """
name: desk
entry: desk
models:
  default: {base_url: "URL", model: scripted}
agents:
  desk: {router: {agents: [billing, tech]}}
  billing: {description: Invoices., handler: "desk:billing", prompt: Work out the refund., yields: {refund: number}}
  tech: {description: Logins., url: "URL", replicas: 0}
"""
HANDLERS = """
def billing(llm_response, input_data, context):
    return {"refund": min(llm_response["refund"], 100), "asked": input_data}
"""


@pytest.fixture(scope="module")
def mesh(server, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", KEY)
        with running(MESH.replace("URL", server.url), tmp_path_factory.mktemp("desk"), {"desk.py": HANDLERS}) as mesh:
            yield mesh


def contents(folder):
    """The broker removes files and folders as it works."""
    for parent, _, names in os.walk(folder):
        for path in filter(Path.is_file, (Path(parent, name) for name in names)):
            with suppress(FileNotFoundError):
                yield path.read_bytes()


def test_a_handler_can_have_the_model_called_first(mesh, model):
    model.says(error(503, "busy", {"retry-after": "0"}), {"refund": 250})
    run = mesh.run("charged twice", agent="billing")
    assert run["result"] == {"billing": {"refund": 100}}
    assert model.prompt().startswith("Work out the refund.")
    assert model.prompt().endswith("charged twice")
    assert len(mesh.read(run)["steps"][0]["activities"]) == 2


def test_a_handlers_model_that_fails_for_good_is_not_retried(mesh, model):
    model.says(*[error(404, "no such model")] * 3)
    assert "no such model" in mesh.run(agent="billing")["error"]
    assert len(model.requests) == 1


def test_a_key_that_the_endpoint_echoes_is_written_nowhere(mesh, model):
    model.says(error(403, f"{KEY} is blocked"), error(401, KEY), {"message": f"I saw {KEY}", "reason": KEY})
    runs = [mesh.read(mesh.run(agent=agent)) for agent in ("desk", "billing", "desk")]
    assert [run["status"] for run in runs] == ["failed", "failed", "completed"]
    assert all(headers["authorization"] == f"Bearer {KEY}" for headers in model.headers)
    assert KEY not in f"{runs}{mesh.output}{mesh.http.get('/metrics').text}"

    def on_disk(text):
        return any(text.encode() in content for content in contents(mesh.data))

    eventually(lambda: on_disk("[key] is blocked"))
    assert not on_disk(KEY)
    revision = mesh.on_bus(lambda bus: Revisions(bus).load_current())  # It is compressed on disk.
    assert KEY not in revision.mesh.model_dump_json()


def test_a_recorded_decision_is_not_asked_for_again_after_a_crash(mesh, model):
    killed = threading.Event()
    model.says(
        {"agentId": "billing", "message": "refund it"},
        {"refund": 5},
        lambda: killed.wait(60) and {"message": "lost with its sidecar"},
        {"message": "refunded"},
    )
    run = mesh.run("charged twice", wait="none")
    eventually(lambda: len(model.requests) == 3)
    mesh.kill("desk.0.sidecar")
    killed.set()
    assert mesh.read(run, wait="end")["result"] == {"desk": {"message": "refunded"}}
    assert len(model.requests) == 4
    assert model.requests[3] == model.requests[2] != model.requests[0]
