import os
import subprocess
import sys
from pathlib import Path

from tests.protocols.servers import script
from tests.support.mesh import running
from tests.support.steering import request_of

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_langgraph_graph_is_an_agent_whose_state_decides_the_route(tmp_path):
    text = "Rain today. Take a coat. Or stay in."
    with running(EXAMPLES / "langgraph_agent/mesh.yaml", tmp_path) as mesh:
        assert mesh.run({"text": text, "max_words": 5})["result"] == {
            "publisher": {"published": "Rain today. Take a coat."}
        }
        approval = request_of(mesh, mesh.run({"text": text, "max_words": 1}))
        assert approval["input"] == {"text": "Rain today.", "fits": False, "cuts": 2}
        run = mesh.approve(approval, {"text": "Rain."}).json()
        assert mesh.read(run, wait="end")["result"] == {"late_edition": {"published": "Rain."}}


def test_the_sdks_client_asks_a_mesh_that_asks_the_sdks_server(tmp_path):
    folder = EXAMPLES / "a2a"
    with script(folder / "carrier.py") as carrier:
        source = (folder / "mesh.yaml").read_text().replace("http://127.0.0.1:9999", str(carrier.base_url))
        with running(source, tmp_path, {"shop.py": (folder / "shop.py").read_text()}) as mesh:
            command, env = [sys.executable, folder / "ask.py", "2.5", mesh.url], {"AGENTMESH_TOKEN": mesh.token}
            said = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=True).stdout
    assert said.splitlines()[-3:] == ["carrier: delivered", "offer: delivered", "Shipping costs 8.50 euros."]
