"""The examples of the pages on routing, gates and testing do what the pages say."""

import re
from pathlib import Path

import pytest

from agentmesh.testing import Sandbox

DOCS = Path(__file__).parents[2] / "docs"


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


@pytest.fixture
def example(tmp_path, monkeypatch):
    def save(page, name="mesh.yaml"):
        (tmp_path / name).write_text(first_block(page, "yaml"))
        return name

    monkeypatch.chdir(tmp_path)
    return save


def test_routing(example):
    fakes = {"triage": {"urgency": 9, "refund": 20}, "specialist": {}, "audit": {}}
    run = Sandbox(example("routing.md"), fakes).run()
    assert (list(run.reply), run.pending) == (["triage", "specialist"], ["clerk"])


def test_gates(example):
    fakes = {
        "plan": {"needs_facts": False},
        "text": [{"draft": 1}, {"draft": 2}],
        "picture": {"drawing": 1},
        "editor": [{"rewrite": True}, {"rewrite": False}],
    }
    run = Sandbox(example("gates.md"), fakes).run()
    assert run.status == "completed"
    assert [given["upstream_yields"] for given in run.inputs("editor")] == [
        {"text": {"draft": draft}, "picture": {"drawing": 1}} for draft in (1, 2)
    ]


@pytest.mark.parametrize("name", re.findall(r"def (test_\w+)", first_block("testing.md", "python")))
def test_testing(example, name):
    example("testing.md", "refunds.yaml")
    page = {}
    exec(first_block("testing.md", "python"), page)
    page[name]()
