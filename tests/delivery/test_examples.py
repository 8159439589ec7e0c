import os
import subprocess
import sys
from pathlib import Path

from tests.support.mesh import running

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_agents_in_perl(tmp_path):
    with running(EXAMPLES / "other_language/mesh.yaml", tmp_path) as mesh:
        run = mesh.run({"text": "Über the cat, über the dog, über"})
        assert run["result"] == {"reporter": {"report": "counter saw 7 words, most often 'über'"}}
        refused = mesh.send("counter", {})
        assert (refused["status"], refused["error"].endswith("422: text: missing")) == ("handler_error", True)


def test_events(tmp_path):
    with running(EXAMPLES / "events/mesh.yaml", tmp_path) as mesh:
        env = os.environ | {"AGENTMESH_URL": mesh.url, "AGENTMESH_TOKEN": mesh.token}
        said = subprocess.check_output(
            [sys.executable, EXAMPLES / "events/shopper.py"], env=env, text=True
        ).splitlines()
    assert said[1:3] == ["cart.added for bo: 2 enqueued", "cart.emptied for ada: 1 enqueued"]
    assert said[-2:] == ["{'customer': 'ada', 'items': ['tea']}", "{'customer': 'bo', 'items': ['lamp', 'bulb']}"]
