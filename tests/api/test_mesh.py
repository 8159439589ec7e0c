"""The mesh's graph, and the console's files."""

import re

from tests.api.desk import MESH
from tests.support.client import eventually

SECRETIVE = """
  writer: {prompt: a secret recipe, narration: a secret hint}
  remote: {url: "http://127.0.0.1:1/secret", token: {env: SECRET_TOKEN}}
"""


def test_the_graph_has_routes_gates_and_rates(mesh, current_lists):
    mesh.run({"ask": False})
    graph = mesh.get("/v1/mesh")
    agents = {agent["name"]: agent for agent in graph["agents"]}
    assert (graph["entry"], agents["close"]["wait_for"]) == ("triage", "triage OR person")
    assert [(route["agent"], route["condition"]) for route in agents["triage"]["can_call"]] == [
        ("close", "not ask"),
        ("person", "ask"),
    ]
    assert (agents["person"]["kind"], agents["person"]["queue_depth"]) == ("human", None)
    assert graph["routes"] == mesh.get("/v1/routes")["items"]
    assert graph["routes"][0]["success_ratio"] == 1


def test_each_revision_has_its_graph_and_none_has_prompts_or_addresses(mesh):
    before = mesh.get("/v1/mesh")
    mesh.apply(MESH + SECRETIVE)
    try:
        after = eventually(lambda: "writer" in (text := mesh.http.get("/v1/mesh").text) and text)
        assert "secret" not in after.lower()
        assert len(mesh.get("/v1/mesh", revision=before["revision"])["agents"]) == len(before["agents"])
    finally:
        mesh.apply(MESH)
        eventually(lambda: mesh.get("/v1/mesh")["revision"] == before["revision"])
    for unknown in ("0" * 12, "*", "é"):
        assert mesh.http.get("/v1/mesh", params={"revision": unknown}).status_code == 404


def test_the_console_is_served_whole_under_a_strict_policy(mesh):
    page = mesh.http.get("/", follow_redirects=True, headers={"Authorization": ""})
    assert page.url.path == "/console"
    assert page.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    names = re.findall(r'"console/(.+?)"', page.text)
    for name in names:
        file = mesh.http.get(f"/console/{name}")
        assert file.is_success, name
        names += set(re.findall(r'from "\./(.+?)"', file.text)) - set(names)
    assert "layout.js" in names
    assert mesh.http.get("/console/..%2Fapp.py").status_code == 404
