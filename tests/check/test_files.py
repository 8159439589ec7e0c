"""Files as people save and type them, in both spellings."""

import json
from pathlib import Path
from random import Random

import pytest

from agentmesh.spec.load import load
from agentmesh.spec.problems import InvalidMesh

EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*/mesh.yaml"))
MESH = """\
name: desk
agents:
  first_look:
    description: Café 😀
    yields: {can_call: number}
    can_call:
      - agent: second
        condition: can_call > 1
  second:
    wait_for: first_look
    wait_for_timeout: 2m
"""
RESOURCES = """\
apiVersion: v1
kind: ConfigMap
data: {on: 1}
---
apiVersion: agentmesh.dev/v1alpha1
kind: AgentMesh
metadata: {name: desk}
---
apiVersion: agentmesh.dev/v1alpha1
kind: Agent
metadata: {name: desk-first}
spec:
  mesh: desk
  name: first_look
  description: Café 😀
  yields: {can_call: number}
  canCall:
    - agent: second
      condition: can_call > 1
---
apiVersion: agentmesh.dev/v1alpha1
kind: Agent
metadata: {name: second}
spec:
  mesh: desk
  waitFor: first_look
  waitForTimeout: 120
---
apiVersion: example.com/v1
kind: Agent
metadata: {name: not-ours}
---
"""
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


@pytest.mark.parametrize("text", [MESH, RESOURCES], ids=["mesh file", "resources"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_way_of_saving_gives_the_same_mesh(saved, text, encoding, newline):
    assert load(saved(text.replace("\n", newline).encode(encoding))).mesh == load(saved(MESH)).mesh


@pytest.mark.parametrize("indent", [None, "\t"])
def test_json_gives_the_same_mesh(saved, indent):
    mesh = load(saved(MESH)).mesh
    assert load(saved(json.dumps(mesh.model_dump(), indent=indent), "mesh.json")).mesh == mesh


def test_a_list_from_kubectl_is_read(saved):
    items = [
        {"apiVersion": "agentmesh.dev/v1alpha1", "kind": kind, "metadata": {"name": "m"}, "spec": spec, "status": {}}
        for kind, spec in [("AgentMesh", {"maxSteps": 5}), ("Agent", {"mesh": "m", "a2a": "http://remote/"})]
    ]
    mesh = load(saved(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))).mesh
    assert (mesh.max_steps, mesh.agents["m"].a2a) == (5, "http://remote/")


@pytest.mark.parametrize(
    ("file", "name"),
    [("support_desk.yaml", "support-desk"), ("01 My Mesh.v2.yml", "mesh-01-my-mesh-v2"), ("сеть.yaml", "mesh")],
)
def test_the_default_name_comes_from_the_file(saved, file, name):
    loaded = load(path := saved("agents: {a: {}}", file))
    assert (loaded.mesh.name, loaded.folder) == (name, path.parent)


def test_bare_words_mean_what_their_field_calls_for(saved):
    text = """
        agents:
          on:
            yields: {no: boolean, y: {enum: [yes, 1, null]}, 404: string}
            stateful: yes
            narration:
            can_call: [off, {agent: off, condition: false}, {agent: off, condition: }]
          off:
          no:
            command: [sleep, 010, 1.50]
            env: [{name: DEBUG, value: true}]
            pod_template: {defaultMode: 0440}
    """
    on, _, no = load(saved(text)).mesh.agents.values()
    assert on.yields == {"no": "boolean", "y": {"enum": ["yes", 1, None]}, "404": "string"}
    assert on.stateful
    assert [(route.agent, route.condition) for route in on.can_call] == [("off", ""), ("off", "false"), ("off", "")]
    assert (no.command, no.env[0]["value"], no.pod_template) == (["sleep", "010", "1.50"], "true", {"defaultMode": 288})


def test_anchors_and_merges_work(saved):
    agents = load(saved("agents:\n  a: &base {retries: 5, timeout: 1}\n  b: {timeout: 2, <<: *base}")).mesh.agents
    assert (agents["b"].retries, agents["b"].timeout) == (5, 2)


@pytest.mark.parametrize(
    ("text", "old", "new", "line", "words"),
    [
        (MESH, "    can_call:", "    canCall:", 6, 'unknown key "canCall"; did you mean "can_call"'),
        (MESH, "    can_call:", "    cancall:\n    can_call:", 6, "unknown key"),
        (MESH, "can_call > 1", "can_call > 1\n      - secnod", 9, 'can_call[1].agent: no agent "secnod"'),
        (MESH, "  second:", "  first_look:", 9, 'agents.first_look: the key "first_look" is already on line 3'),
        (MESH, "  second:", "  a.b:\n  second:", 9, "not a valid name"),
        (MESH, "    wait_for:", "\twait_for:", 10, "tab"),
        (MESH, "can_call > 1", "!can_call", 8, "write `not`"),
        (MESH, "can_call > 1", "! can_call", 8, "write `not`"),
        (MESH, "can_call > 1", "'a' in b", 8, "in quotes"),
        (MESH, "Café 😀", "{{ input }}", 4, "in quotes"),
        (MESH, "name: desk", "```yaml", 1, "Markdown fence"),
        (MESH, "name: desk", "name:\xa0desk", 1, "no-break space"),
        (MESH, "{can_call:", "{\xa0can_call:", 5, "no-break space"),
        (MESH, "name: desk", "// A desk.", 1, "not a comment"),
        (MESH, "number}", "float}", 5, '"float" is not allowed here; write string, number'),
        (MESH, "description: Café 😀", "env: [{LEVEL: debug}]", 4, "env[0]: this is not a variable's name and value"),
        (MESH, "description: Café 😀", "env: [{name: A, value: [1]}]", 4, "write {name: LOG_LEVEL, value: debug}"),
        (MESH, "description: Café 😀", "env: [{name: A, vaule: b}]", 4, 'did you mean "value"'),
        (MESH, "2m", "soon", 11, '"soon" is not a duration'),
        (MESH, "2m", "0", 11, "greater than 0"),
        (MESH, "agents:", "---\nagents:", 3, "one document"),
        (RESOURCES, "waitFor: ", "wait_for: ", 26, 'second.wait_for: unknown key "wait_for"; did you mean "waitFor"'),
        (RESOURCES, "  waitFor: first_look\n", "", 26, "waitForTimeout: there is no gate to time out; add `waitFor`"),
        (RESOURCES, "can_call > 1", "can_call >", 19, "agents.first_look.canCall[0].condition"),
        (RESOURCES, "{can_call: number}", "{can_call: nmber}", 16, "yields.can_call"),
        (RESOURCES, "can_call > 1", "false", 19, "kubectl reads this as a boolean; put it in quotes"),
        (RESOURCES, "{can_call: number}", "{y: number}", 16, 'kubectl reads the key "y"'),
        (RESOURCES, "{name: desk}", "{name: desk}\nspec: {maxSteps: 0}", 8, "maxSteps"),
        (RESOURCES, "{name: desk}", "{name: desk}\nentry: second", 8, "under `spec`"),
        (RESOURCES, "desk\n  waitFor", "other\n  waitFor", 25, 'not "other"'),
        (RESOURCES, "{name: second}", "{name: first_look}", 23, "first_look"),
        (RESOURCES, "kind: AgentMesh", "kind: Agentmesh", 6, 'did you mean "AgentMesh"'),
        (RESOURCES, "v1alpha1\nkind: AgentMesh", "v1\nkind: AgentMesh", 5, "v1alpha1"),
    ],
    ids=lambda value: "" if value in (MESH, RESOURCES) else str(value)[:20],
)
def test_a_mistake_is_named_with_its_file_and_line(problems, text, old, new, line, words):
    assert old in text
    [problem] = problems(text.replace(old, new))
    assert (Path(problem.file).name, problem.line) == ("mesh.yaml", line)
    assert words in str(problem)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "not a mesh"),
        ("- a", "not a mesh"),
        ("name: m", "`agents` is missing"),
        ("kind: ConfigMap", "0 AgentMesh"),
        (MESH.replace("😀", "").encode("latin-1"), "UTF-8"),
        ("a: " + "[" * 10**6, "nesting"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(999)), "nesting"),
        (LAUGHS, "aliases expanded"),
        (f"a: &a {'x' * 10**5}\nb: [{'*a,' * 999}]", "aliases expanded"),
        ("agents: &a {b: *a}", "no anchor"),
        (b"#" * (8 * 2**20 + 1), "larger than 8 MiB"),
    ],
    ids=lambda value: str(value[:16]),
)
def test_what_is_no_mesh_is_refused(problems, content, words):
    [problem] = problems(content)
    assert words in str(problem)


def test_a_file_that_cannot_be_read_is_a_problem(tmp_path):
    with pytest.raises(InvalidMesh, match=r"absent\.yaml: cannot read"):
        load(tmp_path / "absent.yaml")


@pytest.mark.parametrize(
    "setting",
    [
        *("env: [KEY=hunter2]", "env: {KEY: hunter2}", "token: hunter2", "token: {env: sk-hunter2}"),
        *("url: 'http://me:hunter2@host/'", "url: 'http://me:hunter2/'", "env: [{value: 'hunter2}]"),
        *("env: [{value: hunter2}]", "env: [{KEY=hunter2}]", "env: [{name: KEY=hunter2}]"),
    ],
)
def test_a_secret_is_never_repeated(problems, setting):
    [problem] = problems(f"agents:\n  a:\n    {setting}")
    assert "hunter2" not in problem.message + problem.suggestion


@pytest.mark.parametrize("text", [MESH, RESOURCES], ids=["mesh file", "resources"])
def test_a_damaged_file_loads_or_has_located_problems(problems, text):
    random, words = Random(1), text.split(" ")
    for _ in range(250):
        damaged = list(words)
        damaged[random.randrange(len(words))] = random.choice(
            [*words, "[]\n", "{}\n", "~\n", "1\n", "[[a]]\n", "*a", "?"]
        )
        assert all(problem.line and problem.suggestion for problem in problems(" ".join(damaged)))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.parent.name)
def test_the_examples_have_no_findings(path):
    assert load(path).warnings == []
