"""The examples do what their headers say."""

from pathlib import Path

import pytest

from agentmesh.sdk.handlers import find_handler
from agentmesh.spec.load import load
from tests.support.mesh import inline
from tests.support.steering import request_of

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    def start(name):
        monkeypatch.syspath_prepend(EXAMPLES / name)
        file = EXAMPLES / name / "mesh.yaml"
        agents = load(file).mesh.agents
        return inline(file, tmp_path, {key: find_handler(a.handler) for key, a in agents.items() if a.handler})

    return start


def test_approval(example):
    with example("approval") as mesh:
        run = mesh.run({"order": "A-17", "amount": 250})
        mesh.approve(request_of(mesh, run), {"approved": True})
        assert mesh.read(run, wait="end")["result"] == {"pay": {"order": "A-17", "paid": 245}}


def test_loop(example):
    with example("loop") as mesh:
        run = mesh.run({"headline": "Our really very amazing new lamp is here"})
        assert run["result"] == {"editor": {"headline": "Our new lamp is here", "cut": ""}}
        assert len(mesh.calls_of(run, "editor")) == 4


def test_escalation(example):
    with example("escalation") as mesh:
        assert mesh.run({"item": "lamp"})["result"] == {"quote": {"text": "That will be 19.00."}}
        assert "the price service is down" in mesh.run({"item": "sofa"})["error"]
