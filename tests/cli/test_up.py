"""`agentmesh up`, in real processes."""

import json
import os
import signal
import socket
import stat
import subprocess
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from agentmesh import Client, MeshError
from agentmesh.local.broker import broker
from agentmesh.local.ports import free_port, is_free
from agentmesh.local.running import mesh_up_in
from tests.cli.shell import PERSON, agentmesh, processes_in, up
from tests.support.client import eventually

DATA = 'my data $HOME "é" 数'
MESH = "name: desk\nagents:\n  front: {handler: 'desk:front'}\n"
CODE = """
import os
def front(data, context):
    if data == "raise":
        print("\\x1b]0;title\\x07[bold]loud")
        raise ValueError("no good")
    return {"version": %d, "env": dict(os.environ)}
"""


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("up") / "a folder é"
    folder.mkdir()
    (folder / "mesh.yaml").write_text(MESH)
    (folder / "desk.py").write_text(CODE % 1)
    variables = {"AGENTMESH_TOKEN": "my-own-token", "AGENTMESH_HOST": "127.0.0.2", "MINE": "kept"}
    with up(folder, "--data", DATA, data=DATA, **variables) as started:
        yield started


def answer(mesh, data=None):
    def attempt():
        try:
            with Client(mesh.note.url, mesh.note.token) as client:
                return client.start_run(data or {}, agent="front", wait="end")
        except MeshError:
            return None

    return eventually(attempt)


def test_it_listens_on_loopback_only_and_asks_for_credentials(mesh):
    note = mesh.note
    sockets = [found for pid in note.pids.values() for found in psutil.Process(pid).net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}
    assert httpx.get(f"{note.url}/v1/runs", trust_env=False, timeout=60).status_code == 401
    config = json.loads((mesh.data / "nats.conf").read_text())
    monitored = [f"http://{config['http']}{path}" for path in ("/varz", f"{config['http_base_path']}/healthz")]
    assert [httpx.get(url, trust_env=False, timeout=60).status_code for url in monitored] == [404, 200]
    with socket.create_connection(("127.0.0.1", urlsplit(note.nats_url).port)) as nats, nats.makefile("rb") as lines:
        lines.readline()
        nats.sendall(b"CONNECT {}\r\nPING\r\n")
        assert b"Authorization Violation" in lines.readline()


def test_secrets_reach_neither_the_agent_nor_a_log_nor_other_users(mesh):
    note, env = mesh.note, answer(mesh).result["front"]["env"]
    assert (note.token, env["MINE"]) == ("my-own-token", "kept")
    for secret in (note.token, note.approver_token, urlsplit(note.nats_url).password):
        assert secret not in json.dumps(env) + mesh.output
    modes = [stat.S_IMODE((mesh.data / name).stat().st_mode) for name in (".", "running.json", "nats.conf")]
    assert modes == [0o700, 0o600, 0o600]
    assert (mesh.data / "nats" / "jetstream").is_dir()


@pytest.mark.parametrize("label", ["front.0.agent", "front.0.sidecar", "gateway", "nats"])
def test_what_dies_is_started_again(mesh, label):
    earlier, pid = answer(mesh), mesh.note.pids[label]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: mesh.note.pids.get(label, pid) != pid)
    assert answer(mesh).status == "completed"
    with Client(mesh.note.url, mesh.note.token) as client:
        assert client.get_run(earlier.run_id).status == "completed"


def test_a_second_up_on_the_folder_is_refused_and_harms_nothing(mesh):
    pids = mesh.note.pids
    second = agentmesh(mesh.folder, "up", "mesh.yaml", "--data", DATA, "--port", free_port())
    assert (second.returncode, "is in use by a mesh that is up" in second.stderr) == (1, True)
    assert mesh_up_in(mesh.data).pids == pids


def test_output_is_readable_and_holds_no_escape_codes(mesh):
    answer(mesh, "raise")
    eventually(lambda: "front.sidecar | " in mesh.output and "line 6, in front" in mesh.output)
    assert r"front | \u001b]0;title\u0007[bold]loud" in mesh.output
    assert '"level"' not in mesh.output
    assert "sdk/server.py" not in mesh.output


def test_saves_go_live_and_broken_ones_do_not(mesh):
    pids = mesh.note.pids
    broken = mesh.save("mesh.yaml", MESH.replace("}", ", can_call: [{agent: clark}]}"), "clark")
    assert "Not reloaded" in broken
    assert "mesh.yaml:3" in broken
    with_clerk = MESH.replace("}", ", can_call: [{agent: clerk}]}") + "  clerk: {agent_type: human}\n"
    mesh.save("mesh.yaml", with_clerk, "Reloaded mesh.yaml")
    eventually(lambda: answer(mesh).status == "waiting")
    mesh.save("mesh.yaml", MESH, "Reloaded mesh.yaml")
    assert "desk.py" in mesh.save("desk.py", "def front(:", "SyntaxError")
    assert eventually(lambda: answer(mesh).result)["front"]["version"] == 1
    assert mesh.note.pids == pids
    mesh.save("desk.py", CODE % 22, "restarted front")
    assert answer(mesh).result["front"]["version"] == 22


def test_a_run_outlives_sigterm_and_a_kill_leaves_no_mesh_to_find(tmp_path):
    (tmp_path / "mesh.yaml").write_text(PERSON)
    with up(tmp_path) as first, Client(first.note.url, first.note.token) as client:
        run = client.start_run({})
        first.process.send_signal(signal.SIGTERM)
        assert first.stop(signal.SIGINT) == 0
        assert processes_in(tmp_path) == []
        token = first.note.token
    with up(tmp_path) as second, Client(second.note.url, token) as client:
        assert client.get_run(run.run_id).status == "waiting"
        second.stop(signal.SIGKILL)
        assert second.note.pids
        assert mesh_up_in(second.data) is None


def test_a_handler_that_does_not_import_ends_the_start_and_leaves_nothing(tmp_path):
    (tmp_path / "mesh.yaml").write_text(MESH)
    (tmp_path / "desk.py").write_text("import subprocess\nsubprocess.Popen(['sleep', '100'])\n1 / 0\n")
    failed = agentmesh(tmp_path, "up", "mesh.yaml", "--port", free_port())
    assert failed.returncode == 1
    error = failed.stderr.partition("Error: front.0.agent keeps exiting")[2]
    assert 'desk.py", line 3' in error
    assert "ZeroDivisionError" in error
    assert "importlib" not in error
    # The handler's child is killed, but nobody waits for its end.
    eventually(lambda: not processes_in(tmp_path), 10)


def test_a_command_that_the_system_refuses_is_named(tmp_path):
    (tmp_path / "mesh.yaml").write_text(r'agents: {front: {command: [tr, -d, "\0"]}}')
    failed = agentmesh(tmp_path, "up", "mesh.yaml", "--port", free_port())
    assert (failed.returncode, "cannot start 'tr': embedded null byte" in failed.stderr) == (1, True)


def test_a_missing_nats_server_gets_one_line(tmp_path):
    (tmp_path / "mesh.yaml").write_text(PERSON)
    failed = agentmesh(tmp_path, "up", "mesh.yaml", "--port", free_port(), PATH=str(tmp_path))
    (line,) = failed.stderr.splitlines()
    assert (failed.returncode, "install nats-server" in line) == (1, True)


def test_a_taken_port_is_named(tmp_path):
    (tmp_path / "mesh.yaml").write_text(PERSON)
    with socket.create_server(("127.0.0.1", port := free_port())):
        failed = agentmesh(tmp_path, "up", "mesh.yaml", "--port", port)
    assert (failed.returncode, f"port {port} is taken" in failed.stderr) == (1, True)


def test_it_uses_a_broker_that_is_given_and_leaves_it_running(tmp_path_factory):
    folder, (program, url) = tmp_path_factory.mktemp("mesh"), broker(tmp_path_factory.mktemp("nats"), sync=False)
    (folder / "mesh.yaml").write_text(PERSON)
    nats = subprocess.Popen(program.argv, cwd=program.cwd)
    try:
        with up(folder, "--nats", url) as mesh, Client(mesh.note.url, mesh.note.token) as client:
            assert client.start_run({}).status == "waiting"
            assert list(mesh.note.pids) == ["gateway"]
        assert not is_free(urlsplit(url).port)
    finally:
        nats.kill()
        nats.wait()
