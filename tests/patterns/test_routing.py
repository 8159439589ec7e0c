"""The usual shapes of a mesh: branches, chains, fan-out, and what travels along a route."""

import pytest

from agentmesh import chain, compose
from tests.support.mesh import inline
from tests.support.steering import echo, request_of

MESH = """
agents:
  desk:
    name: desk
    yields: {topic: string, priority: number}
    can_call:
      - {agent: expert, condition: "priority >= 7", call_immediately: true}
      - {agent: repairs, condition: "topic == 'repair'"}
      - {agent: other, condition: "topic not in ['repair', 'invoice']"}
      - {agent: archive}
  cut: {can_call: [{agent: sew, condition: "state == 'ready'"}]}
  sew: {can_call: [{agent: pack, condition: "state == 'ready'"}]}
  pack: {yields: {parcel: string}}
  lead:
    can_call:
      - {agent: expert, condition: "true", call_immediately: true}
      - {agent: repairs, condition: "", call_immediately: true}
  reader:
    can_call:
      - {agent: expert, condition: "calling_agent_response.score >= 0.7"}
      - {agent: other, condition: "0.2 <= score < 0.7 && not false"}
      - {agent: archive, condition: "tier == 'gold'"}
  profiler:
    yields: {profile: object}
    can_call: [{agent: expert, condition: "profile.fit > 5"}]
  counter:
    yields: {sizes: {type: array, items: {type: integer}}, label: string}
    can_call: [{agent: archive}]
  composer: {yields: {total: number}, can_call: [{agent: expert, condition: total > 1}, {agent: archive}]}
  chainer: {yields: {total: number}, can_call: [{agent: expert, condition: total > 1}]}
  assess: {can_call: [{agent: signer, condition: "risk == 'high'"}]}
  signer: {agent_type: human, can_call: [{agent: execute, condition: "verdict == 'approved'"}]}
  execute: {}
  expert: {}
  repairs: {}
  other: {}
  archive: {}
"""


@compose(expert=lambda output: {"upstream_note": output["note"]})
def composer(input_data, context):
    return {"total": 2, "note": "for the expert"}


@chain(lambda output: {"total": output["total"] + 1}, lambda output: {"total": output["total"] * 10, "extra": True})
async def chainer(input_data, context):
    return {"total": 1}


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    echoing = "desk cut sew pack lead reader profiler counter assess execute expert repairs other archive"
    agents = dict.fromkeys(echoing.split(), echo) | {"composer": composer, "chainer": chainer}
    with inline(MESH, tmp_path_factory.mktemp("routing"), agents) as mesh:
        yield mesh


@pytest.mark.parametrize(
    ("topic", "priority", "called"),
    [
        ("repair", 9, {"expert", "repairs"}),
        ("repair", 1, {"repairs"}),
        ("praise", 7, {"expert", "other"}),
        ("invoice", 1, set()),
    ],
)
def test_every_matching_route_gets_the_declared_yields(mesh, topic, priority, called):
    ticket = {"topic": topic, "priority": priority}
    run = mesh.run(ticket | {"scratch": 1}, agent="desk")
    assert run["result"] == dict.fromkeys({*called, "archive"}, ticket)
    assert run["reply"].keys() == {"desk"} | called & {"expert"}


def test_a_chain_goes_on_while_its_conditions_hold(mesh):
    assert mesh.run({"state": "ready", "parcel": "p1"}, agent="cut")["result"] == {"pack": {"parcel": "p1"}}
    assert mesh.run({"state": "torn"}, agent="cut")["result"] == {"cut": {"state": "torn"}}


def test_an_immediate_fan_out_is_all_in_the_reply(mesh):
    assert mesh.run({"n": 1}, agent="lead", wait="reply")["reply"] == {
        n: {"n": 1} for n in ("lead", "expert", "repairs")
    }


@pytest.mark.parametrize(
    ("output", "values", "called"),
    [
        ({"score": 0.9}, {}, {"expert"}),
        ({"yields": {"score": 0.9}}, {}, {"expert"}),
        ({"response": {"score": 0.5}}, {}, {"other"}),
        ({"score": 0.5}, {"tier": "gold"}, {"other", "archive"}),
        ({"score": 0.5, "tier": "tin"}, {"tier": "gold"}, {"other"}),
    ],
)
def test_conditions_read_wrapped_output_and_then_the_callers_context(mesh, output, values, called):
    assert mesh.run(output, agent="reader", context=values)["result"].keys() == called


def test_flat_output_is_wrapped_under_a_sole_object_yield(mesh):
    assert mesh.run({"fit": 8}, agent="profiler")["result"] == {"expert": {"profile": {"fit": 8}}}


def test_a_condition_that_cannot_be_evaluated_does_not_look_like_success(mesh):
    run = mesh.run({"profile": {}}, agent="profiler")
    assert run["status"] == "failed"
    assert "profile.fit" in run["error"]


def test_a_yield_that_breaks_its_schema_is_left_out_and_recorded(mesh):
    run = mesh.run({"sizes": [1, "two"], "label": "box"}, agent="counter")
    assert run["result"] == {"archive": {"label": "box"}}
    assert "sizes" in mesh.read(run)["steps"][0]["problems"][0]


def test_ancestry_does_not_travel(mesh):
    run = mesh.run({"state": "ready", "upstream_results": {"old": 1}}, agent="cut")
    assert mesh.calls_of(run, "sew")[0][1] == {"state": "ready"}


def test_shaped_payloads_arrive_untouched(mesh):
    composed, chained = mesh.run(agent="composer"), mesh.run(agent="chainer")
    assert mesh.calls_of(composed, "expert")[0][1] == {"upstream_note": "for the expert"}
    assert mesh.calls_of(composed, "archive")[0][1] == {"total": 2}
    assert mesh.calls_of(chained, "expert")[0][1] == {"total": 20, "extra": True}


@pytest.mark.parametrize(("verdict", "last"), [("approved", "execute"), ("declined", "signer")])
def test_a_person_stands_before_risky_work(mesh, verdict, last):
    assert mesh.run({"risk": "low"}, agent="assess")["result"].keys() == {"assess"}
    run = mesh.run({"risk": "high"}, agent="assess")
    mesh.approve(request_of(mesh, run), {"verdict": verdict})
    assert mesh.read(run, wait="end")["result"] == {last: {"verdict": verdict}}
