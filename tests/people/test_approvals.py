"""Requests that wait for a person, through the approvals API."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import eventually
from tests.support.mesh import inline
from tests.support.steering import echo, request_of, statuses

MESH = """
entry: draft
agents:
  draft:
    can_call:
      - {agent: reviewer, condition: "desk == 'usual'"}
      - {agent: hasty, condition: "desk == 'hasty'"}
  reviewer:
    agent_type: human
    description: Checks refunds.
    yields: {approved: boolean}
    can_call: [{agent: pay, condition: "approved and account != 'frozen'"}]
  hasty: {agent_type: human, timeout: 0.5, can_call: [{agent: pay}]}
  pay: {}
"""
YES = {"approved": True, "account": "open"}


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    with inline(MESH, tmp_path_factory.mktemp("approvals"), {"draft": echo, "pay": echo}) as mesh:
        yield mesh


def ask(mesh, **more):
    run = mesh.run({"desk": "usual", **more})
    assert run["status"] == "waiting"
    return run, request_of(mesh, run)


def pages(mesh, **query):
    while True:
        page = mesh.approver.get("/v1/approvals", params=query).json()
        yield page["items"]
        if page["next"] is None:
            return
        query["cursor"] = page["next"]


def test_a_request_shows_what_to_review_and_what_to_answer(mesh):
    run, request = ask(mesh, amount=40)
    assert (request["run_id"], request["agent"], request["description"]) == (
        run["run_id"],
        "reviewer",
        "Checks refunds.",
    )
    assert request["input"] == {"desk": "usual", "amount": 40}
    assert request["schema"]["properties"] == {"approved": {"type": "boolean"}, "account": {}}
    assert sorted(request["schema"]["required"]) == ["account", "approved"]
    assert request["expires_at"] - request["asked_at"] == pytest.approx(7 * 86400)
    assert mesh.approver.get(f"/v1/approvals/{request['id']}").json() == request


def test_the_next_step_gets_the_answer_and_what_was_reviewed(mesh):
    run, request = ask(mesh, amount=40)
    before = time.time()
    answered = mesh.approve(request, YES, by="desk 4").json()
    done = mesh.read(run, wait="end")
    ((_, given, context),) = mesh.calls_of(run, "pay")
    assert (done["status"], given, context["reviewed"]) == ("completed", {"approved": True}, request["input"])
    assert (done["steps"][1]["by"], done["steps"][1]["ended_at"]) == ("desk 4", answered["answered_at"])
    assert before <= answered["answered_at"] <= time.time()
    assert mesh.approvals(run) == []


def test_a_refusal_ends_the_run_without_the_guarded_step(mesh):
    run, request = ask(mesh)
    assert mesh.approve(request, YES | {"approved": False}).json()["status"] == "completed"
    assert mesh.read(run)["result"] == {"reviewer": {"approved": False}}
    assert not mesh.calls_of(run, "pay")


@pytest.mark.parametrize(
    ("yields", "named"),
    [
        ({"account": "open"}, "approved"),
        (YES | {"approved": "yes"}, "approved"),
        ({"approved": True}, "account"),
        ([], "yields"),
    ],
)
def test_an_incomplete_answer_gets_422_and_the_request_stays(mesh, yields, named):
    run, request = ask(mesh)
    answer = mesh.approve(request, yields)
    assert answer.status_code == 422
    assert named in answer.json()["error"]
    assert mesh.approvals(run) == [request]


def test_the_callers_context_never_answers_for_the_person(mesh):
    run = mesh.run({"desk": "usual"}, context=YES)
    assert mesh.approve(request_of(mesh, run), {"approved": True}).status_code == 422


def test_of_many_answers_at_once_one_wins(mesh):
    run, request = ask(mesh)
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda n: mesh.approve(request, YES | {"n": n}, by=f"desk {n}"), range(16)))
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 15
    winner = [answer.status_code for answer in answers].index(200)
    assert {a.json()["error"] for a in answers if a.is_error} == {
        f"request {request['id']} was answered by desk {winner}"
    }
    assert mesh.read(run, wait="end")["steps"][1]["output"]["n"] == winner
    assert len(mesh.calls_of(run, "pay")) == 1


def test_expiry_is_a_failure_and_never_an_approval(mesh):
    run = mesh.run({"desk": "hasty"})
    eventually(lambda: mesh.read(run)["status"] == "failed")
    assert mesh.read(run)["error"] == "hasty: nobody answered within the timeout of 0.5 s"
    late = mesh.approve({"id": f"{run['run_id']}-2"}, {})
    assert late.status_code == 409
    assert "has expired" in late.json()["error"]
    assert statuses(mesh, run) == [("draft", "delivered"), ("hasty", "timeout")]
    assert mesh.approvals(run) == []


def test_a_canceled_run_takes_no_answer(mesh):
    run, request = ask(mesh)
    mesh.post(f"/v1/runs/{run['run_id']}/cancel")
    late = mesh.approve(request, YES)
    assert late.status_code == 409
    assert "was canceled" in late.json()["error"]
    assert statuses(mesh, run) == [("draft", "delivered"), ("reviewer", "canceled")]
    assert mesh.approvals(run) == []


def test_a_caller_can_neither_see_nor_answer_requests(mesh):
    run, request = ask(mesh)
    path = f"/v1/approvals/{request['id']}"
    answers = [mesh.http.get("/v1/approvals"), mesh.http.get(path), mesh.http.post(path, json={"yields": YES})]
    assert [answer.status_code for answer in answers] == [403] * 3
    assert mesh.approvals(run) == [request]


def test_a_guarded_agent_cannot_be_started_at_the_gateway(mesh):
    started = mesh.http.post("/v1/runs", json={"agent": "pay", "input": {}})
    assert started.status_code == 403
    assert "approval" in started.json()["error"]
    assert mesh.http.post("/v1/send", json={"agent": "pay", "payload": {}}).json()["status"] == "policy_rejected"


def test_only_a_request_to_a_person_can_be_answered(mesh):
    run, _ = ask(mesh)
    for id_ in (f"{run['run_id']}-1", f"{run['run_id']}-3", "0" * 24 + "-2", "nonsense", "*"):
        assert mesh.approve({"id": id_}, YES).status_code == 404


def test_pages_hold_every_request_once_and_the_oldest_first(mesh):
    ours = [ask(mesh)[1] for _ in range(7)]
    mesh.approve(ours.pop(3), YES)
    found = list(pages(mesh, limit=3))
    assert [request for page in found for request in page][-6:] == ours
    assert {len(page) for page in found[:-1]} == {3}
    assert found[-1]


@pytest.mark.parametrize("query", [{"limit": 0}, {"limit": 501}, {"cursor": "x"}, {"run_id": "*"}, {"page": 1}])
def test_a_bad_query_names_its_field(mesh, query):
    answer = mesh.approver.get("/v1/approvals", params=query)
    assert answer.status_code == 422
    assert next(iter(query)) in answer.json()["error"]


def test_large_inputs_are_shown_whole_and_end_a_page_early(mesh):
    text = "x" * 5 * 2**20
    asked = [ask(mesh, text=text) for _ in range(3)]
    large = [[r for r in page if r["input"].get("text") == text] for page in pages(mesh)]
    assert [len(page) for page in large] == [2, 1]
    run, request = asked[0]
    assert mesh.approve(request, YES | {"remarks": text}).is_success
    assert mesh.read(run, wait="end")["steps"][1]["output"]["remarks"] == text
    assert mesh.calls_of(run, "pay")[0][2]["reviewed"]["text"] == text
    for run, _ in asked[1:]:
        mesh.post(f"/v1/runs/{run['run_id']}/cancel")
