"""`agentmesh run FILE`, `init` and the demo, in real processes."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from click.testing import CliRunner

from agentmesh.cli import COMMANDS, main
from agentmesh.spec.load import load
from tests.cli.shell import AGENTMESH, EXAMPLES, PERSON, agentmesh, environment, processes_in


def test_hello_prints_its_result_alone_and_keeps_nothing(tmp_path):
    done = agentmesh(tmp_path, "run", EXAMPLES / "hello/mesh.yaml", "--input", '{"name": "Ada"}')
    assert (done.returncode, json.loads(done.stdout)) == (0, {"greeter": {"greeting": "Hello, Ada!"}})
    assert "✓ greeter" in done.stderr
    assert list(tmp_path.iterdir()) == processes_in(tmp_path) == []


def test_without_a_terminal_a_wait_for_a_person_has_its_own_exit_code(tmp_path):
    (tmp_path / "mesh.yaml").write_text(PERSON)
    done = agentmesh(tmp_path, "run", "mesh.yaml", "--input", "{}", "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (3, "waiting")
    assert "--answer clerk JSON" in done.stderr


def test_on_a_terminal_the_person_is_asked_until_the_answer_will_do(tmp_path):
    (tmp_path / "mesh.yaml").write_text(PERSON)
    ours, theirs = pty.openpty()
    command = [*AGENTMESH, "run", "mesh.yaml", "--input", json.dumps("\x1b[2J\x9b[red]")]
    env = environment(tmp_path, TERM="xterm")
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as run:
        os.close(theirs)
        os.write(ours, b"maybe\nno\n")
        screen = b""
        with suppress(OSError):
            while more := os.read(ours, 4096):
                screen += more
        os.close(ours)
        assert json.load(run.stdout) == {"clerk": {"ok": False}}
    assert run.returncode == 0
    assert "'maybe' will not do" in screen.decode()
    assert r"\u001b[2J\u009b[red]" in screen.decode()
    assert "\x1b[32m" in screen.decode()


def test_the_demo_shows_each_way_and_why_the_other_was_not_taken(tmp_path):
    command = [sys.executable, EXAMPLES / "support_desk/demo.py"]
    shown = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True, check=True).stdout
    assert shown.count("completed") == 3
    assert "`urgency >= 7` was false at triage (urgency = 3)" in shown
    assert "fired with billing and on_call" in shown
    assert "Your refund is on its way. You will hear from us within 15 minutes." in shown


def test_the_starter_has_no_warning_and_passes_its_own_test(tmp_path):
    folder = tmp_path / "2 My Shop"
    assert CliRunner().invoke(main, ["init", str(folder)]).exit_code == 0
    loaded = load(folder / "mesh.yaml")
    assert (loaded.mesh.name, loaded.warnings) == ("mesh-2-my-shop", [])
    env = environment(folder, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    tested = subprocess.run([sys.executable, "-m", "pytest"], cwd=folder, env=env, capture_output=True, text=True)
    assert "2 passed" in tested.stdout


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "mesh.yaml").write_text("mine")
    refused = CliRunner().invoke(main, ["init", str(tmp_path)])
    assert (refused.exit_code, "mesh.yaml" in refused.stderr) == (1, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mesh.yaml", "mine")]


def test_help_imports_nothing_slow(tmp_path):
    helped = agentmesh(tmp_path, "--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in helped.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"rich", "httpx", "pydantic", "msgspec", "nats", "yaml", "asyncio"})
    assert all(f"\n  {name} " in helped.stdout for name in COMMANDS)


def test_completion_works_in_bash(tmp_path):
    script = CliRunner().invoke(main, ["completion", "bash"]).stdout
    typed = "COMP_WORDS=(agentmesh runs --status wa); COMP_CWORD=3; _agentmesh_completion agentmesh; echo $COMPREPLY"
    env = environment(tmp_path, PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    assert subprocess.check_output(["bash", "-c", f"{script}\n{typed}"], env=env, text=True) == "waiting\n"
