"""`@compose` and `@chain`, as the next agents see them."""

import pytest

from agentmesh import chain, compose
from tests.support.mesh import inline

MESH = """
agents:
  composed:
    yields: {total: number}
    can_call: [{agent: billing, condition: total > 5}, {agent: mail-room}, {agent: plain}]
  chained:
    yields: {total: number}
    can_call: [{agent: billing, condition: total == 30}, {agent: plain}]
  billing: {}
  mail-room: {}
  plain: {}
"""


async def letter(output, context):
    return f"from {context['agent']}".encode()


@compose(billing=lambda output: {"upstream_total": output.pop("total")}, **{"mail-room": letter})
def composed(input_data, context):
    return {"total": 9, "private": True}


@compose(plain=lambda output: sorted(output))
@chain(lambda output: {"total": output["total"] + 1}, lambda output: {"total": output["total"] * 3, "extra": 1})
async def chained(input_data, context):
    return {"total": 9}


def shown(input_data, context):
    return {"got": repr(input_data)}


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    agents = dict.fromkeys(["billing", "mail-room", "plain"], shown) | {"composed": composed, "chained": chained}
    with inline(MESH, tmp_path_factory.mktemp("shapers"), agents) as mesh:
        yield mesh


def given(mesh, agent):
    return {name: output["got"] for name, output in mesh.run(agent=agent)["result"].items()}


def test_compose_shapes_its_targets_and_leaves_the_others_the_yields(mesh):
    expected = {"billing": "{'upstream_total': 9}", "mail-room": "b'from composed'", "plain": "{'total': 9}"}
    assert given(mesh, "composed") == expected


def test_chain_makes_the_output_and_hands_all_of_it_on(mesh):
    assert given(mesh, "chained") == {"billing": "{'total': 30, 'extra': 1}", "plain": "['extra', 'total']"}


def test_a_sync_handler_stays_a_function_that_a_test_can_call():
    handler = compose(next=dict)(lambda input_data, context: input_data)
    assert handler({"a": 1}, {}) == {"a": 1, "$handoff": {"next": {"a": 1}}}


def test_mistakes_are_named():
    with pytest.raises(TypeError, match=r"must take \(output\) or \(output, context\)"):
        compose(next=lambda a, b, c: a)
    with pytest.raises(TypeError, match="last step of @chain returned a NoneType"):
        chain(lambda output: None)(lambda input_data, context: {})({}, {})
