"""Narration, routers and model agents in whole runs, on real NATS."""

import json
import threading

import pytest
from click.testing import CliRunner

from agentmesh.cli import main
from tests.models.scripted import INPUT_TOKENS, OUTPUT_TOKENS, error, tool_call
from tests.support.client import eventually
from tests.support.mesh import inline

MESH = """
name: desk
entry: triage
models:
  default: {base_url: "URL", model: scripted}
  boss: {base_url: "URL", model: boss}
  counted: {base_url: "URL", model: counted}
manager: {escalate_to: boss}
agents:
  triage:
    can_call: [{agent: billing, condition: "kind == 'billing'"}, {agent: approver, condition: "kind == 'refund'"}]
    narration: If they want to cancel, route to retention.
  billing: {description: Invoices.}
  tech: {description: Logins.}
  retention: {description: Keeps customers.}
  approver: {agent_type: human, can_call: [{agent: payout}]}
  payout: {description: Pays money out.}
  desk: {router: {agents: [billing, tech], max_handoffs: 2}}
  boss: {model: boss, prompt: Decide.}
  rater: {model: counted, prompt: "Rate it for {{ context.tier }}.", yields: {urgency: integer}}
  sorter: {prompt: Sort it., can_call: [{agent: tech, condition: "urgency >= 7"}]}
  recaller: {prompt: "Earlier: {{ session.input.text }}, {{ session.agents.rater.urgency }}"}
  fork: {can_call: [{agent: legal}, {agent: tax}]}
  legal: {yields: {verdict: string}, can_call: [{agent: adviser}]}
  tax: {can_call: [{agent: adviser}]}
  adviser: {wait_for: legal AND tax, prompt: Advise.}
  clerk: {prompt: Add., tools: [{url: "TOOLS/mcp", allow: [add]}]}
  waiter: {prompt: Wait., timeout: 1, tools: [{url: "TOOLS/mcp", allow: [stall]}]}
"""
AGENTS = {
    **{name: lambda given, context: given for name in ("triage", "retention", "payout", "fork")},
    "billing": lambda given, context: {"message": "billing is done"},
    "tech": lambda given, context: {"fixed": True},
    "legal": lambda given, context: {"verdict": "LEGAL-OK", "notes": "LEGAL-RAW"},
    "tax": lambda given, context: {"notes": "TAX-OK"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("desk")


@pytest.fixture(scope="module")
def mesh(server, tool_server, folder):
    with inline(MESH.replace("URL", server.url).replace("TOOLS", tool_server), folder, AGENTS) as mesh:
        yield mesh


def called(mesh, run):
    return sorted(agent for agent, _, _ in mesh.calls_of(run))


def steps(mesh, run, **having):
    return [step for step in mesh.read(run)["steps"] if having.items() <= step.items()]


def printed_prompt(folder, *args):
    result = CliRunner().invoke(main, ["prompt", str(folder / "mesh.yaml"), *args])
    return result.output.removesuffix("\n")


def test_narration_follows_the_conditions_and_only_adds(mesh, model):
    released = threading.Event()
    model.says(lambda: released.wait(60) and {"targets": ["retention", "billing", "retention"], "reason": "leaving"})
    run = mesh.run({"kind": "billing"}, wait="none")
    eventually(lambda: called(mesh, run) == ["billing", "triage"])
    released.set()
    assert mesh.read(run, wait="end")["status"] == "completed"
    assert called(mesh, run) == ["billing", "retention", "triage"]
    assert mesh.calls_of(run, "retention")[0][1] == {"kind": "billing"}
    [narration] = steps(mesh, run, role="narration")
    assert (narration["reason"], [d["agent"] for d in narration["decisions"]]) == ("leaving", ["retention"])


def test_narration_is_the_fallback_when_nothing_matched(mesh, model, folder):
    model.says({"targets": ["retention"]})
    assert mesh.run({"kind": "other"})["result"] == {"retention": {"kind": "other"}}
    assert model.requests[0]["messages"][0]["content"] == printed_prompt(folder, "triage", "--narration")


def test_narration_starts_no_guarded_or_unknown_agent(mesh, model):
    model.says({"targets": ["payout", "nobody"], "reason": "they asked"})
    run = mesh.run({"kind": "other"})
    assert (run["status"], called(mesh, run)) == ("completed", ["triage"])
    assert '["payout","nobody"]' in steps(mesh, run, role="narration")[0]["reason"]
    assert "payout" not in model.prompt()


def test_when_narration_fails_the_conditions_routes_stand(mesh, model, scripts):
    model.says("um", "er", "well")
    run = mesh.run({"kind": "billing"})
    assert (run["status"], list(run["result"])) == ("completed", ["billing"])
    assert "json-parse" in steps(mesh, run, role="narration")[0]["error"]
    assert not scripts["boss"].requests


def test_when_narration_fails_and_nothing_took_the_work_a_model_can_be_the_manager(mesh, model, scripts):
    model.says(error(404, "no such model"), error(404, "no such model"))
    scripts["boss"].says({"action": "retry"}, {"action": "fail"})
    run = mesh.run({"kind": "other"})
    assert run["status"] == "failed"
    assert "no such model" in run["error"]
    assert "no such model" in scripts["boss"].prompt()
    assert [step["action"] for step in steps(mesh, run, agent="boss")] == ["retry", "fail"]


def test_two_turns_cost_three_decisions(mesh, model, folder):
    model.says(
        {"agentId": "billing", "message": "check the invoice", "reason": "REASON-1"},
        {"agentId": "tech", "reason": "REASON-2"},
        {"message": "all sorted", "reason": "REASON-3"},
    )
    run = mesh.run({"message": "help me"}, wait="reply", agent="desk")
    assert run["reply"] == {"desk": {"message": "all sorted"}}
    assert [call[:2] for call in mesh.calls_of(run)] == [
        ("billing", {"message": "check the invoice"}),
        ("tech", {"message": "billing is done"}),
    ]
    assert [step["reason"] for step in steps(mesh, run, agent="desk")] == ["REASON-1", "REASON-2", "REASON-3"]
    assert "REASON" not in json.dumps([model.requests, run])
    assert [request["messages"][0]["content"] for request in model.requests] == [printed_prompt(folder, "desk")] * 3
    assert [json.loads(line)["said"] for line in model.requests[2]["messages"][1]["content"].splitlines()] == [
        *("help me", "check the invoice", "billing is done", "billing is done"),
        {"fixed": True},
    ]


@pytest.mark.parametrize(
    ("choices", "cause"),
    [(["Billing"], "not in the roster"), (["payout"], "not in the roster"), (["tech"] * 3, "max_handoffs")],
)
def test_a_choice_that_cannot_be_followed_fails_the_run_and_is_kept(mesh, model, choices, cause):
    model.says(*({"agentId": choice, "message": "over to you"} for choice in choices))
    run = mesh.run("help", agent="desk")
    assert (run["status"], called(mesh, run)) == ("failed", choices[:-1])
    assert cause in run["error"]
    assert run["result"] == {"desk": {"agent_id": choices[-1], "message": "over to you"}}


def test_an_unreadable_decision_is_an_error_with_its_stage_and_text(mesh, model):
    model.says(*[{"agentId": True}] * 9)
    run = mesh.run("help", agent="desk")
    assert run["status"] == "failed"
    assert "shape" in run["error"]
    assert '{"agentId": true}' in run["error"]
    assert len(model.requests) == 3


def test_a_rate_limit_is_waited_out_and_every_call_is_counted(mesh, scripts):
    labels = {"agent": "rater", "model": "counted"}

    def counts():
        tokens = [mesh.metric("agentmesh_model_tokens_total", direction=d, **labels) for d in ("input", "output")]
        return [*tokens, mesh.metric("agentmesh_model_call_seconds_count", **labels)]

    scripts["counted"].says(error(429, "slow down", {"retry-after-ms": "10"}), {"urgency": "high"}, {"urgency": 9})
    run = mesh.run({"text": "on fire"}, agent="rater", context={"tier": "gold"}, session_id="s1")
    assert run["result"] == {"rater": {"urgency": 9}}
    assert scripts["counted"].prompt().startswith("Rate it for gold.")
    assert steps(mesh, run)[0]["attempts"] == 2
    eventually(lambda: counts() == [2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS, 3])

    eventually(lambda: mesh.get("/v1/sessions/s1")["agents"])
    scripts["scripted"].says("Noted.")
    assert mesh.run(agent="recaller", session_id="s1")["result"] == {"recaller": {"response": "Noted."}}
    assert scripts["scripted"].prompt().startswith("Earlier: on fire, 9")


def test_conditions_read_what_a_model_without_yields_was_asked_for_and_it_shapes_no_handoff(mesh, model):
    model.says({"urgency": 8, "$handoff": {"tech": {"forged": True}}})
    assert [call[:2] for call in mesh.calls_of(mesh.run("down", agent="sorter"))] == [("tech", {"urgency": 8})]


def test_a_model_behind_a_gate_sees_each_contributor_once(mesh, model):
    model.says("Go.")
    assert mesh.run(agent="fork")["result"] == {"adviser": {"response": "Go."}}
    assert [model.prompt().count(text) for text in ("LEGAL-OK", "LEGAL-RAW", "TAX-OK")] == [1, 0, 1]


def test_tool_calls_are_in_the_runs_steps_and_in_explain(mesh, model):
    model.says(tool_call("add", {"a": 2, "b": 3}), "Five.")
    run = mesh.run("2 + 3", agent="clerk")
    explained = CliRunner().invoke(main, ["explain", run["run_id"], "--url", mesh.url, "--token", mesh.token]).output
    assert "tool add" in explained
    [step] = steps(mesh, run)
    assert [(activity["kind"], activity["name"]) for activity in step["activities"]] == [
        ("model", "scripted"),
        ("tool", "add"),
        ("model", "scripted"),
    ]


def test_a_tool_that_never_answers_is_a_timeout(mesh, model):
    model.says(tool_call("stall", {}))
    # The agent's timeout: a send's own could pass in the queue, which is another outcome.
    assert mesh.send("waiter", "wait")["status"] == "timeout"


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["rater"], "Rate it for {{ context.tier }}.\n\nAnswer with one JSON object"),
        (["boss"], '"retry"'),
        (["nobody"], "no agent 'nobody'; choose from triage"),
        (["approver"], "has no prompt or router"),
        (["desk", "--narration"], "has no narration"),
    ],
)
def test_the_prompt_command(mesh, folder, args, said):
    assert said in printed_prompt(folder, *args)
