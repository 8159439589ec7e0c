"""Data folders that earlier versions wrote. If this fails, mend the code: users have such folders too."""

import json
import tarfile

import pytest

from agentmesh.bus.formats import VERSION
from tests.stored.write import HERE, LARGE
from tests.support.client import eventually
from tests.support.mesh import running
from tests.support.steering import request_of


def subset(old, new):
    """Later versions may say more."""
    return old.items() <= new.items()


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_mesh_is_opened_and_its_runs_are_finished(version, tmp_path):
    with tarfile.open(HERE / f"format-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    facts = json.loads((tmp_path / "facts.json").read_text())
    first, waiting = {"signed": False, "note": "first"}, {"run_id": facts["waiting"]}
    with running(HERE / "mesh.yaml", tmp_path) as mesh:
        routes = mesh.get("/v1/routes")["items"]
        assert all(subset(old, new) for old, new in zip(facts["routes"], routes, strict=True))
        assert 0 < next(route for route in routes if route["target"] == "archive")["success_ratio"] < 1
        assert subset(facts["ended"], mesh.run(first, session_id="chat", idempotency_key="first"))
        session = mesh.get("/v1/sessions/chat")
        assert (session["input"], session["agents"]["intake"]) == (first, LARGE)
        assert [run["run_id"] for run in mesh.get("/v1/runs", status="waiting")["items"]] == [facts["waiting"]]

        request = request_of(mesh, waiting)
        assert subset(facts["request"] | {"input": LARGE}, request)
        assert mesh.approve(request, {"approved": True}).is_success
        closed = mesh.read(waiting, wait="end")["result"]["close"]
        assert closed == {"joined": {"intake": LARGE, "signer": {"approved": True}}}
        assert mesh.read(facts["queued"], wait="end")["result"] == {"archive": {"note": "queued"}}
        eventually(lambda: len(mesh.get("/v1/runs", status="completed")["items"]) >= 4)
        assert len(mesh.get("/v1/runs", status="completed")["items"]) == 4
