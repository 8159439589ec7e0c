"""Failures that go to the manager, be it a handler or a person."""

import pytest

from tests.support.mesh import inline
from tests.support.steering import echo, request_of, statuses

MESH = """
manager: {escalate_to: %s}
agents:
  lookup:
    retries: 0
    yields: {price: number}
    can_call: [{agent: quote, condition: price > 0}]
  quote: {}
  fork: {can_call: [{agent: left, condition: wanted}, {agent: right}]}
  left: {retries: 0, can_call: [{agent: join}]}
  right: {can_call: [{agent: join}]}
  join: {wait_for: left AND right}
  signer: {agent_type: human, timeout: 0.2, can_call: [{agent: quote}]}
  %s
"""
MANAGERS = {"handler": "handler: {retries: 0}", "person": "person: {agent_type: human, yields: {action: string}}"}


async def shaky(input_data, context):
    if context["attempt"] <= input_data.get("failures", 0):
        raise RuntimeError("out of order")
    return input_data


async def manager(input_data, context):
    return context["values"]["answer"]


@pytest.fixture(scope="module", params=MANAGERS)
def mesh(request, tmp_path_factory):
    agents = dict.fromkeys(["quote", "fork", "right", "join"], echo) | {
        "lookup": shaky,
        "left": shaky,
        "handler": manager,
    }
    with inline(MESH % (request.param, MANAGERS[request.param]), tmp_path_factory.mktemp("manager"), agents) as mesh:
        mesh.manager = request.param
        yield mesh


def escalated(mesh, agent, given, **answer):
    """The run at its end, and what the manager was shown each time."""
    run, shown = mesh.run(given, agent=agent, context={"answer": answer}), []
    while (done := mesh.read(run, wait="end"))["status"] in ("waiting", "running"):
        for request in mesh.approvals(run):
            if request["agent"] == "person":
                shown.append(request["input"])
                assert mesh.approve(request, answer).is_success
    return done, shown + [input_data for _, input_data, _ in mesh.calls_of(run, "handler")]


def test_retry_makes_the_step_again_under_its_first_key(mesh):
    given = {"failures": 1, "price": 3}
    run, (shown,) = escalated(mesh, "lookup", given, action="retry")
    assert run["result"] == {"quote": {"price": 3}}
    assert (shown["agent"], shown["cause"], shown["input"]) == ("lookup", "handler_error", given)
    assert "out of order" in shown["error"]
    first, second = (context for _, _, context in mesh.calls_of(run, "lookup"))
    assert first["idempotency_key"] == second["idempotency_key"]


def test_retries_end_after_three(mesh):
    run, _ = escalated(mesh, "lookup", {"failures": 99}, action="retry")
    assert run["status"] == "failed"
    assert "it was retried 3 times" in run["error"]
    assert len(mesh.calls_of(run, "lookup")) == 4


def test_proceed_goes_on_with_the_managers_yields(mesh):
    run, _ = escalated(mesh, "lookup", {"failures": 1}, action="proceed", price=8)
    assert (run["status"], run["result"]) == ("completed", {"quote": {"price": 8}})


def test_fail_ends_the_run_with_the_first_cause(mesh):
    run, _ = escalated(mesh, "lookup", {"failures": 1}, action="fail")
    assert run["status"] == "failed"
    assert run["error"].startswith("lookup: ")
    assert statuses(mesh, run) == [("lookup", "handler_error"), (mesh.manager, "delivered")]


def test_a_condition_that_cannot_be_evaluated_escalates(mesh):
    run, (shown,) = escalated(mesh, "lookup", {"price": "ask us"}, action="fail")
    assert (run["status"], shown["cause"]) == ("failed", "no_route")


def test_retry_at_a_gate_repeats_only_the_failed_term(mesh):
    run, (shown,) = escalated(mesh, "fork", {"wanted": True, "failures": 1}, action="retry")
    assert (shown["agent"], shown["cause"]) == ("join", "gate")
    assert mesh.calls_of(run, "join")[0][1]["upstream_yields"].keys() == {"left", "right"}
    assert [len(mesh.calls_of(run, name)) for name in ("left", "right", "join")] == [2, 1, 1]


@pytest.mark.parametrize(
    ("given", "listed"), [({"wanted": False}, "upstream_skipped"), ({"wanted": True, "failures": 1}, "upstream_failed")]
)
def test_proceed_at_a_gate_fires_it_without_the_dead_term(mesh, given, listed):
    run, _ = escalated(mesh, "fork", given, action="proceed")
    joined = mesh.calls_of(run, "join")[0][1]
    assert (run["status"], list(joined["upstream_yields"]), joined[listed]) == ("completed", ["right"], ["left"])


def test_fail_at_a_gate_names_the_term(mesh):
    run, _ = escalated(mesh, "fork", {"wanted": False}, action="fail")
    assert "left was skipped" in run["error"]
    assert not mesh.calls_of(run, "join")


def test_only_a_person_can_proceed_past_an_expired_request(mesh):
    run, (shown,) = escalated(mesh, "signer", {}, action="proceed")
    assert shown["cause"] == "timeout"
    expected = {"person": ("completed", 1), "handler": ("failed", 0)}[mesh.manager]
    assert (run["status"], len(mesh.calls_of(run, "quote"))) == expected


def test_an_unknown_action_is_never_taken_for_one(mesh):
    run = mesh.run({"failures": 1}, agent="lookup", context={"answer": {"action": "shrug"}})
    if mesh.manager == "handler":
        assert run["status"] == "failed"
        assert "no `action`" in run["error"]
    else:
        request = request_of(mesh, run)
        assert request["schema"]["properties"]["action"]["enum"] == ["retry", "proceed", "fail"]
        assert mesh.approve(request, {"action": "shrug"}).status_code == 422
