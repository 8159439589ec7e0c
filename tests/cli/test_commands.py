"""The commands against a mesh that is up."""

import base64
import json
import os
import shlex
import threading
import webbrowser

import httpx
import pytest
from click.testing import CliRunner

from agentmesh.cli import main
from agentmesh.local.running import Running, claimed, write_running
from tests.support.client import eventually
from tests.support.mesh import inline
from tests.support.patience import patient_lists

MESH = """
name: desk
entry: front
agents:
  front:
    yields: {way: string}
    can_call:
      - {agent: work, condition: "way == 'work'"}
      - {agent: clerk, condition: "way == 'ask'"}
  work: {retries: 0, subscriptions: [{topic: news}]}
  clerk: {agent_type: human, yields: {ok: boolean, note: string, amount: integer}}
"""
HOSTILE = "\x1b[2J\x9b\u202e[bold]x[/]:smile:!"
is_broken = threading.Event()


def work(data, context):
    if is_broken.is_set():
        raise ValueError(HOSTILE)
    return {"got": data, "key": context["key"]}


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    with patient_lists(), inline(MESH, folder, {"front": lambda data, context: data, "work": work}) as started:
        started.data = folder / ".agentmesh" / "desk"
        with claimed(started.data):
            write_running(
                started.data, Running("desk", started.url, started.token, started.approver_token, "", {"": 1})
            )
            yield started


@pytest.fixture(autouse=True)
def near_the_mesh(mesh, monkeypatch):
    monkeypatch.chdir(mesh.data.parent)
    for name in [name for name in os.environ if name.startswith("AGENTMESH_")]:
        monkeypatch.delenv(name)
    is_broken.clear()


def cli(line, code=0, stdin=None):
    done = CliRunner().invoke(main, shlex.split(line), input=stdin, catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def read(line, code=0, stdin=None):
    return json.loads(cli(line, code, stdin).stdout)


def test_a_run_is_listed_and_explained_by_last_or_by_the_start_of_its_id(mesh):
    mesh.run({"way": "ask"})
    run = read("""run --input '{"way": "work"}' --session mine --json""")["run_id"]
    assert read("explain last --json")["run_id"] == read(f"explain {run[:7].upper()} --json")["run_id"] == run
    shown = cli(f"explain {run} --outputs").stdout
    assert "└─ ✓ work" in shown
    assert '{"got": {"way": "work"}, "key": null}' in shown
    assert """clerk  `way == 'ask'` was false at front (way = "work")""" in shown
    assert cli("runs --session mine").stdout.splitlines()[1].split()[:3] == [run[:8], "completed", "front"]
    assert len(read("runs --limit 1 --json")["items"]) == 1


def test_an_id_that_fits_no_run_or_several_is_refused(mesh):
    firsts = [mesh.run({"way": "none"})["run_id"][0] for _ in range(17)]
    assert "several runs begin with" in cli(f"cancel {max(firsts, key=firsts.count)}", 1).stderr
    assert "no run begins with" in cli("explain 0123456789abcdef", 1).stderr
    assert "is no run's id" in cli("explain ../approvals", 1).stderr


def test_a_failed_run_shows_its_error_as_text_and_is_retried(mesh):
    is_broken.set()
    failed = cli("""run --input '{"way": "work"}'""", 1)
    for shown in (failed.stderr, cli("explain last").stdout, cli("runs").stdout, cli("send work 1", 1).stderr):
        assert r"\u001b[2J\u009b\u202e[bold]x[/]:smile:!" in shown
    run = next(run for run in read("runs --status failed --agent front --json")["items"])
    is_broken.clear()
    assert read(f"retry {run['run_id'][:8]}")["work"]["got"] == {"way": "work"}
    assert len(mesh.calls_of(run, "front")) == 1
    assert "only a failed run" in cli(f"retry {run['run_id']}", 1).stderr


def test_a_request_is_listed_and_answered_with_typed_values(mesh):
    waiting = cli("""run --input '{"way": "ask"}'""", 3)
    request = waiting.stderr.split("agentmesh approve ")[1].strip()
    short = f"{request[:8]}-2"
    eventually(lambda: short in cli("approve").stdout)
    assert "ok=<yes|no> note=<text> amount=<integer>" in cli(f"approve {short}", 2).stderr
    assert "'perhaps' will not do" in cli(f"approve {short} ok=perhaps", 2).stderr
    assert "note" in cli(f"approve {short} ok=no", 1).stderr
    assert "completed" in cli(f"approve {request[:8]} ok=No note=12 amount=12 --by ada").stdout
    assert mesh.read(request[:24])["result"] == {"clerk": {"ok": False, "note": "12", "amount": 12}}
    assert "answered by ada" in cli(f"approve {request} --yields {{}}", 1).stderr


def test_run_takes_a_persons_answer_in_advance():
    answer = {"ok": True, "note": "", "amount": 1}
    assert read(f"""run -i '{{"way": "ask"}}' --answer clerk '{json.dumps(answer)}'""") == {"clerk": answer}


def test_cancel():
    run = cli("""run -i '{"way": "ask"}' --no-wait""").stdout.strip()
    assert read(f"cancel {run} --reason 'too late' --json")["status"] == "canceled"
    assert "Reason: too late" in cli(f"explain {run}").stdout


def test_send_and_publish(mesh):
    assert read("send work - --key k", stdin='"é"') == {"got": "é", "key": "k"}
    assert read("send nobody {} --json", 1)["status"] == "undeliverable"
    assert mesh.read(cli("publish news 7 --route-key r").stdout.strip(), "end")["result"]["work"]["key"] == "r"
    assert "No agent subscribes" in cli("publish other {}").stderr


def test_input_comes_from_a_file_as_editors_save_it(tmp_path):
    (tmp_path / "bom.json").write_text('{"a": "é"}\r\n', encoding="utf-8-sig")
    (tmp_path / "wide.json").write_text("{}", encoding="utf-16")
    assert read(f"send work @{tmp_path}/bom.json")["got"] == {"a": "é"}
    assert "save it as UTF-8" in cli(f"send work @{tmp_path}/wide.json", 2).stderr
    assert "cannot read" in cli(f"send work @{tmp_path}/none.json", 2).stderr
    assert "is not JSON" in cli("send work {a:1}", 2).stderr
    assert "levels deep" in cli(f"send work {'[' * 200}{']' * 200}", 2).stderr


def test_feedback_lowers_a_rate_and_reset_forgets_it(mesh):
    def route():
        return next(route for route in read("routes --json")["items"] if route["target"] == "work")

    run = mesh.run({"way": "work"})["run_id"]
    eventually(lambda: route()["samples"])
    cli("routes --reset front work")
    eventually(lambda: route()["samples"] == 0)
    cli(f"feedback {run} work bad")
    eventually(lambda: route()["success_ratio"] == 0)
    assert "0%" in cli("routes").stdout
    assert "no route" in cli("routes --reset work front", 1).stderr


def test_the_console_is_opened_without_a_token_on_the_browsers_command_line(mesh, monkeypatch):
    visits = []

    def browse(address):
        answers = [httpx.get(address, trust_env=False, timeout=60) for _ in range(2)]
        visits.extend([address, *(answer.headers.get("location") for answer in answers)])
        return True

    monkeypatch.setattr(webbrowser, "open", browse)
    cli("console")
    address = f"{mesh.url}/console#token={mesh.token}&approver_token={mesh.approver_token}"
    assert mesh.token not in visits[0]
    assert visits[1:] == [address, None]
    assert cli("console --print").stdout == f"{address}\n"


def test_a_local_token_is_never_sent_to_another_url(mesh, monkeypatch):
    other = mesh.url.replace("127.0.0.1", "localhost")
    assert "needs a token" in cli(f"runs --url {other}", 1).stderr
    cli(f"runs --url {other} --token {mesh.token}")
    monkeypatch.setenv("AGENTMESH_URL", other)
    monkeypatch.setenv("AGENTMESH_TOKEN", "wrong")
    assert "wrong token" in cli("runs", 1).stderr
    assert "AGENTMESH_APPROVER_TOKEN" in cli("approve", 1).stderr
    cli("runs --mesh desk")


def test_far_from_any_mesh_the_ways_to_name_one_are_listed(mesh, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert "agentmesh up FILE" in cli("runs", 1).stderr
    cli(f"runs --data {mesh.data}")
    assert "http://" in cli("runs --url localhost:8080 --token t", 1).stderr
    assert "only one of" in cli(f"runs --url {mesh.url} -n shop", 2).stderr


def test_a_cluster_is_reached_through_kubectl(mesh, monkeypatch, tmp_path):
    tokens = {"token": mesh.token, "approver-token": mesh.approver_token}
    secret = {"data": {key: base64.b64encode(token.encode()).decode() for key, token in tokens.items()}}
    (tmp_path / "kubectl").write_text(f"""#!/bin/sh
case "$*" in
  "--context=prod --namespace=shop get agentmeshes"*) echo '{{"items": [{{"metadata": {{"name": "far"}}}}]}}' ;;
  *"get secret/far-gateway "*) echo '{json.dumps(secret)}' ;;
  *"port-forward --address=127.0.0.1 service/far-gateway :8080")
    echo $$ > {tmp_path}/pid; echo "Forwarding from {mesh.url.removeprefix("http://")} -> 8080"; exec sleep 100 ;;
  *) echo "Error from server (NotFound)" >&2; exit 1 ;;
esac
""")
    (tmp_path / "kubectl").chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("AGENTMESH_TOKEN", "of a local mesh")
    assert read("send work 1 --context prod -n shop")["got"] == 1
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
    cli("approve --mesh far")
    assert "secret/nowhere-gateway: Error from server (NotFound)" in cli("runs --mesh nowhere", 1).stderr
