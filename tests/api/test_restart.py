"""What a gateway lists is all in the broker."""

import signal

from tests.support.client import eventually
from tests.support.mesh import running

MESH = "agents: {person: {agent_type: human, yields: {ok: boolean}}}"


def test_a_list_and_its_cursor_outlast_the_gateway(tmp_path):
    with running(MESH, tmp_path) as mesh:
        canceled, *waiting = (mesh.run()["run_id"] for _ in range(3))
        eventually(lambda: len(mesh.get("/v1/runs")["items"]) == 3)
        first = mesh.get("/v1/runs", limit=1)
        mesh.post(f"/v1/runs/{canceled}/cancel")
        mesh.kill("gateway", signal.SIGKILL)
        mesh.ready()
        rest = mesh.get("/v1/runs", cursor=first["next"])
        assert [item["run_id"] for item in first["items"] + rest["items"]] == [*reversed(waiting), canceled]
        (item,) = eventually(lambda: mesh.get("/v1/runs", status="canceled")["items"])
        assert item["run_id"] == canceled
