"""Lists of runs and of sessions."""

import secrets

import pytest

from agentmesh.bus.index import PAGE_RUNS
from tests.api.desk import answer, failing, gateway

pytestmark = pytest.mark.usefixtures("current_lists")


@pytest.fixture
def session():
    return f"a session. * > {secrets.token_hex(4)}"


def pages(client, path="/v1/runs", **query):
    page = client.get(path, **query)
    yield page["items"]
    while page["next"]:
        page = client.get(path, **query, cursor=page["next"])
        yield page["items"]


def listed(client, **query):
    return [item["run_id"] for page in pages(client, **query) for item in page]


def ids(*runs):
    return [run["run_id"] for run in runs]


def test_open_runs_come_first_and_filters_combine(mesh, session):
    waiting = mesh.run({"ask": True}, session_id=session)
    completed = mesh.run({"ask": False}, session_id=session)
    failing.add(session)
    failed = mesh.run(agent="flaky", session_id=session)
    assert listed(mesh, session_id=session) == ids(waiting, failed, completed)
    assert listed(mesh, session_id=session, agent="triage") == ids(waiting, completed)
    for run in (waiting, completed, failed):
        assert listed(mesh, session_id=session, status=run["status"]) == ids(run)
    assert listed(mesh, session_id=session, status="failed", agent="triage") == []


def test_a_run_that_named_no_session_is_found_under_its_own_id(mesh):
    first = mesh.run(agent="echo")
    second = mesh.run(agent="echo", session_id=first["session_id"])
    assert listed(mesh, session_id=first["run_id"]) == ids(second, first)


@pytest.mark.parametrize("limit", [1, 2, 4])
def test_paging_meets_each_run_once_while_runs_begin_and_end(mesh, session, limit):
    ended = [mesh.run(agent="echo", session_id=session) for _ in range(3)]
    waiting = [mesh.run({"ask": True}, session_id=session) for _ in range(6)]
    met, unanswered = [], waiting[:]
    for page in pages(mesh, session_id=session, limit=limit):
        met += ids(*page)
        mesh.run(agent="echo", session_id=session)
        # One that was listed already, and one that is still to be.
        for run in [unanswered.pop(), unanswered.pop(0)] if unanswered else []:
            answer(mesh, run)
    assert met == ids(*reversed(ended + waiting))


def test_a_run_is_listed_once_after_retries_and_feedback(mesh, session):
    failing.add(session)
    run = mesh.run(agent="flaky", session_id=session)
    for status in ("failed", "completed"):
        assert listed(mesh, session_id=session, status="failed") == ids(run)
        if status == "completed":
            failing.remove(session)
        assert mesh.post(f"/v1/runs/{run['run_id']}/retry")["status"] == status
    mesh.post(f"/v1/runs/{run['run_id']}/feedback", agent="flaky", success=True)
    assert listed(mesh, session_id=session, limit=1) == ids(run)
    assert listed(mesh, session_id=session, status="failed") == []


def test_sessions_are_listed_once_each_with_their_newest_matching_run(mesh, session):
    a, b, c = (f"{session} {letter}" for letter in "abc")
    failing.add(a)
    failed = mesh.run(agent="flaky", session_id=a)
    newest = {name: mesh.run(agent="echo", session_id=name)["run_id"] for name in (a, b, c, b, a, b)}
    unnamed = mesh.run(agent="echo")

    def sessions(**query):
        items = [item for page in pages(mesh, "/v1/sessions", **query) for item in page]
        found = [(item["session_id"], item["newest_run"]["run_id"]) for item in items]
        return [pair for pair in found if pair[0] in (a, b, c, unnamed["run_id"])]

    assert sessions(limit=1) == sessions() == [(name, newest[name]) for name in (b, a, c)]
    assert sessions(status="failed") == [(a, failed["run_id"])]


def test_an_old_run_is_found_behind_full_pages_of_the_index(mesh, session):
    failing.add(session)
    old = mesh.run(agent="flaky", session_id=session)
    newer = [mesh.run(agent="echo") for _ in range(PAGE_RUNS + 1)]
    # The first search reads every page, and the later ones only those that may match.
    assert listed(mesh, agent="nobody") == []
    assert listed(mesh, session_id=session) == ids(old)
    assert listed(mesh, status="failed", agent="flaky")[0] == old["run_id"]
    assert mesh.get("/v1/sessions", status="failed")["items"][0]["session_id"] == session
    assert listed(mesh, agent="echo", limit=100)[: len(newer)] == ids(*reversed(newer))


def test_a_cursor_is_good_at_another_replica(mesh, session):
    runs = [mesh.run({"ask": ask}, session_id=session) for ask in (False, False, True, True)]
    met, cursor = [], {}
    with gateway(mesh.name, mesh.nats_url) as replica:
        for client in (mesh, replica, mesh, replica):
            page = client.get("/v1/runs", session_id=session, limit=1, **cursor)
            met, cursor = met + ids(*page["items"]), {"cursor": page["next"]}
    assert (met, page["next"]) == (ids(*reversed(runs)), None)


@pytest.mark.parametrize(
    "query", [{"agent": "a\n"}, {"agent": "a.>"}, {"limit": 501}, {"cursor": "open-1"}, {"status": "done"}]
)
def test_a_bad_filter_is_named(mesh, query):
    refused = mesh.http.get("/v1/runs", params=query)
    assert (refused.status_code, refused.json()["error"].partition(":")[0]) == (422, *query)
