"""A run, from the gateway through sidecars and back."""

import asyncio
import json

import pytest

from agentmesh.bus.streams import Stream
from tests.support.client import eventually
from tests.support.mesh import inline

MESH = """
entry: triage
agents:
  triage:
    yields: {urgency: number, text: string}
    can_call:
      - {agent: urgent, condition: urgency >= 7, call_immediately: true}
      - {agent: routine, condition: urgency < 7}
      - {agent: audit}
  urgent: {can_call: [{agent: close}]}
  routine: {can_call: [{agent: close}]}
  audit: {can_call: [{agent: close}]}
  close: {wait_for: (urgent OR routine) AND audit}
  flaky: {retries: 2}
  slow: {timeout: 2}
  person: {agent_type: human}
"""


async def echo(input_data, context):
    return input_data


async def flaky(input_data, context):
    if context["attempt"] <= input_data["failures"]:
        raise RuntimeError("not yet")
    return {"attempt": context["attempt"]}


async def slow(input_data, context):
    await asyncio.sleep(60)


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    agents = dict.fromkeys(["triage", "urgent", "routine", "audit", "close"], echo) | {"flaky": flaky, "slow": slow}
    with inline(MESH, tmp_path_factory.mktemp("runs"), agents) as mesh:
        yield mesh


def completed(mesh):
    return [item["run_id"] for item in mesh.get("/v1/runs", status="completed")["items"]]


@pytest.mark.parametrize(("urgency", "taken", "skipped"), [(9, "urgent", "routine"), (2, "routine", "urgent")])
def test_a_ticket_is_routed_by_its_condition_and_joined_by_its_gate(mesh, urgency, taken, skipped):
    ticket = {"urgency": urgency, "text": "help"}
    run = mesh.run(ticket | {"undeclared": 1})
    assert run["status"] == "completed"
    ((_, joined, _),) = mesh.calls_of(run, "close")
    assert joined["upstream_yields"] == {taken: ticket, "audit": ticket}
    assert joined["upstream_skipped"] == [skipped]
    steps = mesh.read(run)["steps"]
    assert [step["agent"] for step in steps] == ["triage", taken, "audit", "close"]
    refused = next(decision for decision in steps[0]["decisions"] if decision["agent"] == skipped)
    assert (refused["verdict"], refused["seen"]) == ("false", {"urgency": urgency})


def test_the_reply_holds_what_was_called_immediately(mesh):
    assert mesh.run({"urgency": 9, "text": ""}, wait="reply")["reply"].keys() == {"triage", "urgent"}
    assert mesh.run({"urgency": 1, "text": ""}, wait="reply")["reply"].keys() == {"triage"}


def test_a_run_that_is_not_waited_for_can_be_read_later(mesh):
    run = mesh.run({"urgency": 1, "text": ""}, wait="none")
    assert (run["status"], run["reply"]) == ("running", None)
    assert mesh.read(run, wait="end")["status"] == "completed"
    eventually(lambda: run["run_id"] in completed(mesh))


def test_a_failing_call_is_retried_under_one_idempotency_key(mesh):
    run = mesh.run({"failures": 2}, agent="flaky")
    assert run["result"] == {"flaky": {"attempt": 3}}
    assert len({context["idempotency_key"] for _, _, context in mesh.calls_of(run)}) == 1


def test_a_call_that_keeps_failing_fails_the_run_with_its_cause(mesh):
    run = mesh.run({"failures": 3}, agent="flaky")
    assert (run["status"], run["error"]) == ("failed", "flaky: it answered 500: RuntimeError: not yet")
    assert len(mesh.calls_of(run)) == 3


def test_a_timeout_is_named_and_not_retried(mesh):
    run = mesh.run(agent="slow")
    assert run["error"] == "slow: it did not answer within the timeout of 2 s"
    assert mesh.read(run)["steps"][0]["status"] == "timeout"
    assert len(mesh.calls_of(run)) == 1


def test_the_timeout_of_a_send_holds_for_a_person_too(mesh):
    sent = mesh.send("person", timeout=0.5)
    eventually(lambda: mesh.read(sent)["error"] == "nobody answered within the timeout of 0.5 s")


def test_a_refused_run_is_counted(mesh):
    labels = {"agent": "close", "outcome": "policy_rejected"}
    before = mesh.metric("agentmesh_deliveries_total", **labels)
    assert mesh.http.post("/v1/runs", json={"input": {}, "agent": "close"}).status_code == 403
    assert mesh.metric("agentmesh_deliveries_total", **labels) == before + 1


def test_deliveries_are_counted(mesh):
    def delivered(agent):
        return mesh.metric("agentmesh_deliveries_total", agent=agent, outcome="delivered")

    mesh.run({"urgency": 9, "text": ""})
    # The counts trail the log, so they are compared with every call so far.
    for agent in ("triage", "urgent", "audit", "close"):
        eventually(lambda agent=agent: delivered(agent) == sum(call[0] == agent for call in mesh.calls) > 0)


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        (b"{not json", 400, "not JSON"),
        (b'{"input": "\xff"}', 400, "not JSON"),
        (b"[]", 422, "its fields are input, agent"),
        (b'{"inptu": 1}', 422, "inptu"),
        (b'{"input": 1, "agent": 7}', 422, "agent: 7"),
        (b'{"input": 1, "agent": "triag"}', 404, "choose from triage"),
        (b'{"input": 1, "agent": "close"}', 403, "gate"),
        (b'{"input": %b}' % (b"[" * 100 + b"]" * 100), 400, "100 levels"),
        (b'{"input": %b}' % (b"[" * 100_000 + b"]" * 100_000), 400, "100 levels"),
        (b'{"input": "%b"}' % (b"x" * 33 * 2**20), 413, "32 MiB"),
        (b'{"input": [%b[]]}' % (b"[]," * 2_000_000), 400, "arrays and objects"),
        (b" " * 45 * 2**20, 413, "32 MiB"),
    ],
    ids=lambda value: str(value)[:24] if not isinstance(value, bytes) else repr(value[:24]),
)
def test_a_bad_body_gets_a_clear_error(mesh, body, status, said):
    answer = mesh.http.post("/v1/runs", content=body)
    assert answer.status_code == status
    assert said in answer.json()["error"]


def test_brackets_in_text_are_not_nesting(mesh):
    text = '[{\\"' * 500
    assert mesh.run({"urgency": 1, "text": text})["reply"]["triage"]["text"] == text


@pytest.mark.parametrize(
    ("authorization", "status"), [("", 401), ("Bearer wrong", 401), ("Basic caller", 401), ("Bearer approver", 403)]
)
def test_a_wrong_token_is_refused(mesh, authorization, status):
    answer = mesh.http.post("/v1/runs", json={"input": {}}, headers={"Authorization": authorization})
    assert answer.status_code == status
    assert "Authorization" in answer.json()["error"]


def test_health_and_metrics_need_no_token(mesh):
    for path in ("/healthz", "/readyz", "/metrics"):
        assert mesh.http.get(path, headers={"Authorization": ""}).status_code == 200


def test_junk_on_the_bus_is_dropped_and_work_goes_on(mesh):
    stranger = {"v": 1, "step": 1, "seq": 0, "state": {"origin": {"run": "*", "revision": "x", "agent": "x", "at": 0}}}
    queues = [(Stream.WORK, "triage"), (Stream.KEYED, "triage"), (Stream.WORK, "_webhook"), (Stream.TIMERS, "5")]

    async def litter(bus):
        for junk in (b"", b"\xff\x00", b"[]", b"[" * 100_000, b'{"v": 1}', json.dumps(stranger).encode()):
            for stream, key in [*queues, (Stream.LOG, "junk")]:
                await bus.store.put(stream, key, junk)

    async def left(bus):
        return [await bus.store.counts(stream, key) for stream, key in queues]

    mesh.on_bus(litter)
    run = mesh.run({"urgency": 1, "text": ""})
    eventually(lambda: run["run_id"] in completed(mesh))
    eventually(lambda: not any(mesh.on_bus(left)))
