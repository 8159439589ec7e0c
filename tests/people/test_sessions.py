"""Sessions, through the gateway and through an agent's own sidecar."""

from urllib.parse import quote

import pytest

from agentmesh.bus.streams import Stream
from tests.support.client import eventually
from tests.support.mesh import inline
from tests.support.steering import echo, request_of

MESH = """
agents:
  greeter: {yields: {name: string}, can_call: [{agent: clerk}]}
  clerk: {}
  reviewer: {agent_type: human}
"""
ODD_IDS = [
    "a/b/",
    "a.b *>",
    "..",
    "50% ?#",
    "%2F",
    "会話\té 🙂",
    "two\nlines",
    "line\n",
    "line",
    "0" * 24,
    "x" * 1024,
]


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    with inline(MESH, tmp_path_factory.mktemp("sessions"), {"greeter": echo, "clerk": echo}) as mesh:
        yield mesh


def session(mesh, session_id):
    """It must read the same at both doors."""
    # A run can be seen to end just before its session is written. Its step leaves the queue only after that.
    eventually(lambda: not mesh.on_bus(lambda bus: bus.store.counts(Stream.WORK)))
    path, seat = f"/v1/sessions/{quote(session_id, safe='').replace('.', '%2E')}", mesh._seats[0]
    found = mesh.get(path)
    assert mesh.get(f"http://127.0.0.1:{seat.api_port}/{seat.api_token}{path}") == found
    assert found["session_id"] == session_id
    return found["input"], found["agents"]


def test_a_session_holds_its_first_input_and_each_agents_latest_yields(mesh):
    mesh.run({"name": "first", "undeclared": 1}, session_id="chat")
    mesh.run({"name": "second"}, agent="clerk", session_id="chat")
    mesh.run({"name": "other"}, session_id="another chat")
    assert session(mesh, "chat") == (
        {"name": "first", "undeclared": 1},
        {"greeter": {"name": "first"}, "clerk": {"name": "second"}},
    )


def test_a_run_that_names_no_session_begins_one_that_others_can_join(mesh):
    first = mesh.run({"name": "first", "undeclared": 1})
    assert {context["session_id"] for _, _, context in mesh.calls_of(first)} == {first["session_id"]}
    assert session(mesh, first["session_id"])[1] == {"greeter": {"name": "first"}, "clerk": {"name": "first"}}
    mesh.send("clerk", {"name": "second"}, session_id=first["session_id"])
    assert session(mesh, first["session_id"]) == (
        {"name": "first", "undeclared": 1},
        {"greeter": {"name": "first"}, "clerk": {"name": "second"}},
    )


def test_the_latest_yields_may_be_those_of_the_first_run(mesh):
    first = mesh.run(agent="reviewer")
    second = mesh.run(agent="reviewer", session_id=first["session_id"])
    mesh.approve(request_of(mesh, second), {"said": "earlier"})
    mesh.approve(request_of(mesh, first), {"said": "later"})
    assert session(mesh, first["session_id"])[1] == {"reviewer": {"said": "later"}}


def test_any_text_is_an_id_of_its_own(mesh):
    for session_id in ODD_IDS:
        mesh.run({"name": session_id}, agent="clerk", session_id=session_id)
    for session_id in ODD_IDS:
        assert session(mesh, session_id) == ({"name": session_id}, {"clerk": {"name": session_id}})


def test_large_values_are_kept_whole(mesh):
    large = {"name": "x" * 2**21}
    mesh.run(large | {"undeclared": 1}, session_id="large")
    assert session(mesh, "large") == (large | {"undeclared": 1}, {"greeter": large, "clerk": large})


def test_an_unknown_session_is_404_and_an_approver_reads_none(mesh):
    named = mesh.run({"name": ""}, session_id="named")
    for unknown in ("never", "f" * 24, named["run_id"]):
        assert mesh.http.get(f"/v1/sessions/{unknown}").status_code == 404
    assert mesh.approver.get("/v1/sessions/named").status_code == 403
