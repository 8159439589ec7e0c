import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from agentmesh.cli import main
from agentmesh.spec.crds import generated_files
from agentmesh.spec.load import load
from agentmesh.spec.render import to_yaml
from agentmesh.spec.resources import CHANGE_ANNOTATION, object_name

ROOT = Path(__file__).parents[2]


def render(folder, agents, *options, **files):
    for name, text in ({"mesh.yaml": f"name: m\nagents: {agents}"} | files).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return CliRunner().invoke(main, ["render", str(folder / "mesh.yaml"), *options])


def objects(result):
    assert result.exit_code == 0, result.output
    return list(YAML(typ="safe").load_all(result.stdout))


def test_generated_files_are_current():
    stale = [name for name, text in generated_files().items() if (ROOT / name).read_text() != text]
    assert not stale, "run: python -m agentmesh.spec.crds"


def test_the_support_desks_manifests_are_current():
    folder = ROOT / "examples/support_desk"
    rendered = CliRunner().invoke(main, ["render", str(folder / "mesh.yaml")]).stdout
    assert rendered == (folder / "manifests.yaml").read_text(), (
        f"in {folder}: agentmesh render mesh.yaml >manifests.yaml"
    )


def test_the_resources_read_back_as_the_same_mesh(tmp_path):
    agents = """{risk_check: {image: "i:1", timeout: 2m, yields: {"on": boolean, snake_name: number},
        can_call: [{agent: b, call_immediately: true}]}, b: {a2a: "http://b/", replicas: 2}}"""
    (tmp_path / "out.yaml").write_text(render(tmp_path, agents).stdout)
    assert load(tmp_path / "out.yaml").mesh.model_dump() == load(tmp_path / "mesh.yaml").mesh.model_dump()


def test_omitted_replicas_stay_omitted(tmp_path):
    _, a, b = objects(
        render(tmp_path, "{a: {image: i, can_call: [{agent: b}]}, b: {image: i, replicas: 1}}", "-n", "x")
    )
    assert ("replicas" in a["spec"], b["spec"]["replicas"], a["metadata"]["namespace"]) == (False, 1, "x")


def test_all_objects_bear_one_stamp_that_follows_the_code(tmp_path):
    def stamps(source):
        found = objects(render(tmp_path, "{a: {handler: 'h:f'}}", **{"h.py": source}))
        return {each["metadata"]["annotations"][CHANGE_ANNOTATION] for each in found}

    (first,), (second,) = stamps("f = 1"), stamps("f = 2")
    assert first != second
    assert first.endswith("/3")


def test_a_handler_is_shipped_with_what_it_imports_and_no_more(tmp_path):
    files = {
        "pkg/__init__.py": "",
        "pkg/main.py": "import json\nfrom . import near\ndef f():\n    from loose.far import x\n",
        "pkg/near.py": "import top  \n",
        "loose/far.py": "x = 'é'",
        "top.py": "import pkg.main",
        "unused.py": "",
    }
    code, _, agent = objects(render(tmp_path, "{a: {handler: 'pkg.main:f'}}", **files))
    assert code["data"] == {name.replace("/", "."): text for name, text in files.items() if name != "unused.py"}
    assert agent["spec"]["handlerConfigMap"] == code["metadata"]["name"]


@pytest.mark.parametrize(
    ("agent", "source", "expected"),
    [
        ("{command: [serve]}", "", "agents.a.command: .* set `image`"),
        ("{handler: 'absent:f'}", "", "agents.a.handler: there is no module absent"),
        ("{handler: 'h:f'}", "def f(:", "h.py cannot be read as Python"),
        ("{handler: 'h:f'}", b"'\xe9'", "h.py cannot be read as Python in UTF-8"),
        pytest.param("{handler: 'h:f'}", "#" * 300_000, "the limit is 200,000", id="large"),
    ],
)
def test_what_cannot_run_on_a_cluster_is_refused(tmp_path, agent, source, expected):
    result = render(tmp_path, f"{{a: {agent}}}", **{"h.py": source})
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.search(expected, result.stderr)
    assert f"{tmp_path / 'mesh.yaml'}:2" in result.stderr


@pytest.mark.parametrize("text", ["y", "No", "ON", "1:30", "0o7", "1e3", "~", "", " a\n\tb \n\n", "a\r\nb", "a\x85b"])
def test_text_stays_text_for_a_yaml_1_1_reader(text):
    assert YAML(typ="safe", pure=True).load("%YAML 1.1\n---\n" + to_yaml([{text: text}])) == {text: text}


def test_object_names_are_dns_labels_that_never_collide():
    pairs = [("m", a) for a in ("risk_check", "risk-check", "Risk", "risk", "gateway", "a" * 63, "a" * 62 + "b", "a_")]
    names = {object_name(*pair) for pair in [*pairs, ("m-risk", "check")]} - {"m-gateway"}
    assert len(names) == len(pairs) + 1
    assert all(re.fullmatch("[a-z][a-z0-9-]{0,61}[a-z0-9]", name) for name in names)
