"""The commands against a cluster, with nothing but the kubeconfig."""

import json
import sys

import pytest

from tests.e2e.kube import CommandFailed, eventually, run
from tests.e2e.meshes import PERSON, start, to

pytestmark = pytest.mark.e2e


def test_a_run_is_started_answered_and_explained(kube):
    def agentmesh(*words):
        return run(sys.executable, "-m", "agentmesh", *words, "-n", kube.name)

    start(kube, first=PERSON | to("second", "ok"), second=PERSON)
    run_id = eventually(lambda: agentmesh("run", "--input", "{}", "--no-wait", "--mesh", "desk")).strip()
    eventually(lambda: run_id[:8] in agentmesh("approve"))
    assert "completed" in agentmesh("approve", "last", "ok=no")
    assert eventually(lambda: json.loads(agentmesh("runs", "--json"))["items"])[0]["run_id"] == run_id
    assert "`ok` was false at first (ok = false)" in agentmesh("explain", "last")
    with pytest.raises(CommandFailed, match=r"other-gateway.* not found"):
        agentmesh("runs", "--mesh", "other")
