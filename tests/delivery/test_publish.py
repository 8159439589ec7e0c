"""Who gets an event, how often, and in what order."""

import pytest

from tests.support.client import eventually
from tests.support.mesh import inline

MESH = """
agents:
  ledger:
    subscriptions: [{topic: order.paid}, {topic: order., kind: prefix}]
    can_call: [{agent: archive}]
  mailer:
    subscriptions:
      - {topic: order.paid, mode: stateless}
      - {topic: order., kind: prefix, mode: stateless}
  archive:
    subscriptions: [{topic: "a.*"}, {topic: "> ", kind: prefix}]
  small:
    replicas: 0
    max_queued: 1
    subscriptions: [{topic: order.huge}]
"""


async def echo(input_data, context):
    return input_data


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    agents = dict.fromkeys(["ledger", "mailer", "archive", "small"], echo)
    with inline(MESH, tmp_path_factory.mktemp("publish"), agents) as mesh:
        yield mesh


def publish(mesh, topic, payload=None, **fields):
    return mesh.post("/v1/publish", topic=topic, payload=payload or {}, **fields)


def first_calls(mesh, ack):
    assert ack["enqueued_recipient_count"] == len(ack["run_ids"])
    return [mesh.calls_of(mesh.read(run, wait="end"))[0][2] for run in ack["run_ids"]]


def test_stateful_matches_make_one_delivery_and_stateless_ones_one_each(mesh):
    ack = publish(mesh, "order.paid", route_key="o-1", correlation_id="c")
    contexts = first_calls(mesh, ack)
    assert [(c["agent"], c["key"]) for c in contexts] == [("ledger", "o-1"), ("mailer", None), ("mailer", None)]
    assert {(c["topic"], c["message_id"], c["correlation_id"]) for c in contexts} == {
        ("order.paid", ack["message_id"], "c")
    }


@pytest.mark.parametrize(
    ("topic", "agents"),
    [
        ("order.paid.late", ["ledger", "mailer"]),
        ("order.", ["ledger", "mailer"]),
        ("order", []),
        ("Order.paid", []),
        ("", []),
        ("a.b", []),
        ("a.*", ["archive"]),
        ("> \r\n\x00 ü 🎉 ..", ["archive"]),
    ],
)
def test_topics_match_as_plain_text(mesh, topic, agents):
    contexts = first_calls(mesh, publish(mesh, topic))
    assert [(c["agent"], c["topic"]) for c in contexts] == [(agent, topic) for agent in agents]


def test_an_event_starts_a_run_that_follows_routes(mesh):
    run = mesh.read(publish(mesh, "order.new", {"n": 1})["run_ids"][0], wait="end")
    assert run["result"] == {"archive": {"n": 1}}


def test_events_and_sends_with_one_key_keep_their_order(mesh):
    for n in range(0, 20, 2):
        publish(mesh, "order.new", {"n": n}, route_key="mixed")
        last = mesh.send("ledger", {"n": n + 1}, key="mixed", wait="none")
    mesh.read(last, wait="end")
    assert [given["n"] for _, given, context in mesh.calls if context["key"] == "mixed"] == list(range(20))


@pytest.mark.parametrize("field", ["idempotency_key", "message_id"])
def test_a_repeat_delivers_nothing_more(mesh, field):
    ack = publish(mesh, "order.paid", **{field: field})
    first_calls(mesh, ack)
    assert publish(mesh, "order.paid", **{field: field}) == ack
    mesh.send("ledger", key="default")
    assert len([call for call in mesh.calls if call[2]["message_id"] == ack["message_id"]]) == 3
    assert mesh.http.post("/v1/publish", json={"topic": "order.paid", "payload": 2, field: field}).status_code == 409


def test_one_full_queue_refuses_the_whole_event(mesh):
    publish(mesh, "order.huge")
    refused = mesh.http.post("/v1/publish", json={"topic": "order.huge", "payload": "second"})
    assert (refused.status_code, refused.json()["status"]) == (429, "policy_rejected")
    mesh.send("ledger", key="default")
    assert "second" not in [given for _, given, _ in mesh.calls]
    assert eventually(lambda: mesh.metric("agentmesh_deliveries_total", agent="small", outcome="policy_rejected")) == 1


def test_a_payload_that_is_not_in_its_format_is_refused(mesh):
    refused = mesh.http.post("/v1/publish", json={"topic": "a.*", "payload": "!", "format": "bytes"})
    assert (refused.status_code, refused.json()["status"]) == (422, "serialization_error")
    assert mesh.metric("agentmesh_deliveries_total", agent="archive", outcome="serialization_error") == 1
