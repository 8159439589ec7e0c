"""Meshes of the handlers in `agents`, and what those noted."""

import json
from pathlib import Path

from tests.support.mesh import running

OBEY = {"handler": "agents:obey"}


def obedient(folder, **agents):
    files = {"agents.py": Path(__file__).with_name("agents.py").read_text(), "calls.jsonl": ""}
    return running({"agents": {name: OBEY | settings for name, settings in agents.items()}}, folder, files)


def noted(mesh, mark="began", **fields):
    *whole_lines, _ = (mesh.folder / "calls.jsonl").read_text().split("\n")
    wanted = fields | ({"mark": mark} if mark else {})
    return [call for call in map(json.loads, whole_lines) if wanted.items() <= call.items()]
