"""A failed run is taken up again from its failed steps."""

import asyncio
from collections import Counter

import pytest

from tests.support.mesh import inline

MESH = """
agents:
  fork: {can_call: [{agent: good}, {agent: bad}]}
  good: {can_call: [{agent: join}]}
  bad: {retries: 0, stateful: true, can_call: [{agent: join}]}
  join: {wait_for: good AND bad}
"""
tries = Counter()


async def echo(input_data, context):
    return input_data


async def bad(input_data, context):
    tries[context["run_id"]] += 1
    if tries[context["run_id"]] <= input_data["failures"]:
        await asyncio.sleep(input_data.get("sleep", 0))
        raise RuntimeError("the database is down")
    return {"tries": tries[context["run_id"]]}


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    agents = dict.fromkeys(["fork", "good", "join"], echo) | {"bad": bad}
    with inline(MESH, tmp_path_factory.mktemp("retry"), agents) as mesh:
        yield mesh


def retry(mesh, run):
    return mesh.http.post(f"/v1/runs/{run['run_id']}/retry")


def test_only_the_failed_step_is_made_again_with_its_key(mesh):
    run = mesh.run({"failures": 2})
    assert (run["status"], retry(mesh, run).json()["status"]) == ("failed", "failed")
    mended = retry(mesh, run).json()
    assert (mended["status"], mended["error"]) == ("completed", None)
    assert mesh.calls_of(run, "join")[0][1]["upstream_yields"] == {"good": {"failures": 2}, "bad": {"tries": 3}}
    assert Counter(agent for agent, _, _ in mesh.calls_of(run)) == {"fork": 1, "good": 1, "bad": 3, "join": 1}
    assert len({context["idempotency_key"] for _, _, context in mesh.calls_of(run, "bad")}) == 1
    assert retry(mesh, run).status_code == 409


def test_a_failed_send_is_retried_with_its_key_and_large_payload(mesh):
    send = mesh.send("bad", {"failures": 1, "pad": "x" * 500_000}, key="k", message_id="m", timeout=60)
    assert retry(mesh, send).json()["result"] == {"bad": {"tries": 2}}
    assert [(context["key"], context["message_id"]) for _, _, context in mesh.calls_of(send)] == [("k", "m")] * 2


def test_a_send_that_timed_out_gets_its_time_anew(mesh):
    send = mesh.send("bad", {"failures": 1, "sleep": 60}, timeout=4)
    assert send["status"] == "timeout"
    assert retry(mesh, send).json()["status"] == "completed"
