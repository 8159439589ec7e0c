"""Long calls, timeouts, loops without a gate, and awkward names."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentmesh.bus.queue import ACK_WAIT_SECONDS
from agentmesh.spec.problems import InvalidMesh
from tests.support.mesh import inline
from tests.support.steering import echo

LONGEST = "n" * 63
MESH = f"""
agents:
  long: {{replicas: 2, concurrency: 2}}
  patient: {{timeout: 60}}
  strict: {{timeout: 0.2}}
  s: {{can_call: [{{agent: writer}}]}}
  writer: {{can_call: [{{agent: reviewer}}]}}
  reviewer: {{can_call: [{{agent: writer, condition: drafts < 3}}]}}
  fork: {{can_call: [{{agent: risk_check}}, {{agent: risk-check}}, {{agent: aa-1}}, {{agent: {LONGEST}}}]}}
  risk_check: {{can_call: [{{agent: join}}]}}
  risk-check: {{can_call: [{{agent: join}}]}}
  aa-1: {{can_call: [{{agent: join}}]}}
  {LONGEST}: {{can_call: [{{agent: join}}]}}
  join: {{wait_for: aa-1 AND risk_check AND risk-check AND {LONGEST}}}
"""
NAMES = ["risk_check", "risk-check", "aa-1", LONGEST]


async def sleep(input_data, context):
    await asyncio.sleep(input_data["seconds"])


async def writer(input_data, context):
    return {"drafts": input_data.get("drafts", 0) + 1}


def saying(name):
    return lambda input_data, context: {"name": name}


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    agents = dict.fromkeys(["long", "patient", "strict"], sleep) | dict.fromkeys(
        ["s", "reviewer", "fork", "join"], echo
    )
    agents |= {"writer": writer} | {name: saying(name) for name in NAMES}
    with inline(MESH, tmp_path_factory.mktemp("limits"), agents) as mesh:
        yield mesh


def test_calls_that_outlast_the_brokers_patience_are_made_once(mesh):
    # The last two have no slot, so they wait as long as the others work.
    runs = [mesh.run({"seconds": s}, agent="long", wait="none") for s in [ACK_WAIT_SECONDS + 2] * 4 + [0, 0]]
    assert {mesh.read(run, wait="end")["status"] for run in runs} == {"completed"}
    assert [len(mesh.calls_of(run)) for run in runs] == [1] * 6


def test_each_agent_has_its_own_timeout_and_a_send_can_override_it(mesh):
    work = {"seconds": 0.6}
    with ThreadPoolExecutor() as pool:
        # Long enough for the call to begin on a busy machine: a send that expires in the queue is undeliverable.
        sending = pool.submit(mesh.send, "patient", {"seconds": 60}, timeout=5)
        assert mesh.run(work, agent="patient")["status"] == "completed"
        assert mesh.run(work, agent="strict")["error"] == "strict: it did not answer within the timeout of 0.2 s"
        assert mesh.send("strict", work, timeout=60)["status"] == "delivered"
    cut_short = sending.result()
    assert (cut_short["status"], cut_short["error"]) == ("timeout", "it did not answer within the timeout of 5 s")


def test_a_back_edge_is_no_prerequisite(mesh):
    assert mesh.run(agent="s")["result"] == {"reviewer": {"drafts": 3}}


def test_a_gate_that_waits_for_its_own_back_edge_is_refused(mesh):
    looping = {"wait_for": "s AND reviewer", "can_call": [{"agent": "reviewer"}]}
    to_writer = {"can_call": [{"agent": "writer"}]}
    with pytest.raises(InvalidMesh, match=r"writer\.wait_for.*reviewer"):
        mesh.apply({"entry": "s", "agents": {"s": to_writer, "writer": looping, "reviewer": dict(to_writer)}})


def test_names_that_are_alike_or_long_stay_apart(mesh):
    run = mesh.run(agent="fork")
    assert mesh.calls_of(run, "join")[0][1]["upstream_yields"] == {name: {"name": name} for name in NAMES}


@pytest.mark.parametrize("name", ["a.b", "or", "AND", "n" * 64, "_webhook"])
def test_a_name_that_could_not_work_is_refused_up_front(mesh, name):
    with pytest.raises(InvalidMesh, match=name[:20]):
        mesh.apply({"agents": {name: {"agent_type": "human"}}})
