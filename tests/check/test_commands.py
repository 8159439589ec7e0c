import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from agentmesh.cli import main
from agentmesh.spec.editor_schema import editor_schema

ROOT = Path(__file__).parents[2]
SOUND = "agents:\n  a: {can_call: [b], timeout: 2m}\n  b:\n"
DOUBTFUL = SOUND + "  lost:\n"
BROKEN = "agents:\n  a: {can_call: [bb]}\n  b:\n"
DRAWN = r"""
    agents:
      end: {can_call: [{agent: person, condition: "x == '\"]|<b>#1;`\\\\'", call_immediately: true}]}
      person: {agent_type: human, can_call: [join]}
      join: {wait_for: person}
"""


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.mark.parametrize(
    ("text", "options", "exit_code", "summary"),
    [
        (SOUND, ["--strict"], 0, "no problems"),
        (DOUBTFUL, [], 0, "0 errors, 1 warning"),
        (DOUBTFUL, ["--strict"], 1, "0 errors, 1 warning"),
        (DOUBTFUL, ["--strict", "--ignore", "unreachable"], 0, "no problems"),
        (BROKEN, ["--ignore", "unknown-agent"], 1, "1 error, 0 warnings"),
    ],
)
def test_the_exit_code_tells_ci(saved, text, options, exit_code, summary):
    result = run("check", saved(text), *options)
    assert (result.exit_code, result.output.splitlines()[-1]) == (exit_code, f"1 file checked: {summary}")


def test_colour_is_for_terminals_only(saved):
    path = saved(BROKEN)
    assert run("check", path).output.startswith(f'{path}:2: error: agents.a.can_call[0].agent: no agent "bb"')
    assert "\x1b[31m" in run("check", path, color=True).output


def test_json_has_the_problems_of_every_file(saved):
    first, second = saved(BROKEN, "a.yaml"), saved(DOUBTFUL, "b.yaml")
    report = json.loads(run("check", "--json", first, second).output)
    assert report["ok"] is False
    assert [(p["file"], p["line"], p["code"], p["field"]) for p in report["problems"]] == [
        (str(first), 2, "unknown-agent", "agents.a.can_call[0].agent"),
        (str(second), 4, "unreachable", "agents.lost"),
    ]


def test_a_graph_keeps_users_text_as_text(saved):
    assert run("graph", saved(DRAWN)).output.splitlines() == [
        "flowchart LR",
        '  n0["end"]',
        '  n1(["person<br>human"])',
        '  n2{{"join<br>waits for person"}}',
        '  n3>"request"]',
        """  n0 ==>|"x == '#34;#93;#124;#60;b#62;#35;1#59;#96;#92;#92;'"| n1""",
        "  n1 --> n2",
        "  n3 -.-> n0",
    ]
    assert r'''label="x == '\"]|<b>#1;`\\\\'"''' in run("graph", saved(DRAWN), "--format", "dot").output


def test_a_broken_mesh_has_no_graph(saved):
    result = run("graph", saved(BROKEN))
    assert (result.exit_code, result.stdout) == (1, "")
    assert 'no agent "bb"' in result.stderr


def test_the_editor_schema_is_current():
    fix = "run: python -m agentmesh.spec.editor_schema > schema/mesh.schema.json"
    current = (ROOT / "schema/mesh.schema.json").read_text() == editor_schema()
    assert current, fix


def test_the_editor_schema_takes_what_check_takes():
    validator = Draft202012Validator(json.loads(editor_schema()))
    for text in (SOUND, *(path.read_text() for path in ROOT.glob("examples/*/mesh.yaml"))):
        validator.validate(yaml.safe_load(text))
    for text in ("agents: {a: {canCall: []}}", "agents: {a: {timeout: soon}}", "agents: {a.b: {}}"):
        assert not validator.is_valid(yaml.safe_load(text))
