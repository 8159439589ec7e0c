"""Retention takes all that an ended run left, and nothing that another still needs."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from agentmesh.bus.streams import Stream
from tests.support.client import eventually
from tests.support.mesh import inline
from tests.support.patience import patient_lists
from tests.support.steering import Held, echo, request_of

MESH = """
retention: %s
agents:
  clerk: {}
  draft: {can_call: [{agent: reviewer}]}
  reviewer: {agent_type: human, timeout: 30d, can_call: [{agent: pay}]}
  pay: {}
  hasty: {agent_type: human, timeout: 4}
  once_broken: {retries: 0}
"""
LARGE = {"text": secrets.token_hex(2**19)}
held, failed = Held(), set()


async def once_broken(input_data, context):
    if input_data["broken"] and context["run_id"] not in failed:
        failed.add(context["run_id"])
        raise RuntimeError("out of order")
    return await held.handle(input_data, context)


@pytest.fixture
def mesh(tmp_path):
    """Runs are kept until the test shortens the retention."""
    agents = dict.fromkeys(["clerk", "draft", "pay"], echo) | {"once_broken": once_broken}
    with patient_lists(), inline(MESH % "1d", tmp_path, agents) as mesh:
        yield mesh


def outlive(mesh, *runs):
    mesh.apply(MESH % 0.01)
    eventually(lambda: all(mesh.http.get(f"/v1/runs/{run['run_id']}").status_code == 404 for run in runs))
    # The 404 comes before a run's last record goes, and until then its idempotency key cannot be used again.
    eventually(lambda: stored(mesh).get(Stream.LOG, {}).keys().isdisjoint(run["run_id"] for run in runs))


def stored(mesh):
    async def read(bus):
        found = {stream: await bus.store.counts(stream) for stream in Stream if stream != Stream.META}
        return {stream: counts for stream, counts in found.items() if counts}

    return mesh.on_bus(read)


def is_cleared(mesh):
    """The newest page of the index stays, empty."""
    left = stored(mesh)
    return list(left) == [Stream.INDEX] and len(left[Stream.INDEX]) == 1


def bytes_on_disk(folder):
    sizes = []
    for path in folder.glob("nats/**/*.blk"):
        with suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    return sum(sizes)


def test_nothing_is_left_of_ended_runs(mesh, tmp_path):
    approved, canceled = (mesh.run(LARGE, agent="draft", session_id=name) for name in ("one", "two"))
    mesh.approve(request_of(mesh, approved), LARGE)
    request_of(mesh, canceled)  # A request that is stored after its cancel stays until it is listed.
    mesh.post(f"/v1/runs/{canceled['run_id']}/cancel")
    unnamed = mesh.run(LARGE, agent="clerk")
    mesh.run(LARGE, agent="clerk", session_id=unnamed["session_id"])
    with ThreadPoolExecutor(8) as pool:
        many = list(pool.map(lambda n: mesh.run(agent="clerk", session_id=f"s{n % 5}"), range(270)))
    mesh.get("/v1/runs")
    before = stored(mesh)
    assert before.keys() >= {Stream.LOG, Stream.BLOBS, Stream.SESSIONS, Stream.TIMERS}
    assert before[Stream.INDEX].keys() >= {"page.0", "page.1"}
    assert bytes_on_disk(tmp_path) > 10 * 2**20
    outlive(mesh, many[-1])
    eventually(lambda: is_cleared(mesh))
    eventually(lambda: bytes_on_disk(tmp_path) < 2**20)
    assert mesh.get("/v1/runs")["items"] == []
    assert mesh.http.get("/v1/sessions/one").status_code == 404


def test_open_runs_stay_whole_while_the_disk_around_them_is_freed(mesh, tmp_path):
    waiting, ended = [], []
    for _ in range(6):
        waiting.append(mesh.run({"text": secrets.token_hex(70_000)}, agent="draft"))
        ended += [mesh.run(LARGE, agent="clerk") for _ in range(4)]
    requests, full = [request_of(mesh, run) for run in waiting], bytes_on_disk(tmp_path)
    outlive(mesh, *ended)
    eventually(lambda: bytes_on_disk(tmp_path) < full / 3)
    assert [request_of(mesh, run) for run in waiting] == requests
    assert list(stored(mesh)[Stream.TIMERS].values()) == [6]
    mesh.approve(requests[0], {})
    ((_, _, context),) = eventually(lambda: mesh.calls_of(waiting[0], "pay"))
    assert context["reviewed"] == requests[0]["input"]


def test_a_retried_run_is_kept_until_it_has_ended_again(mesh):
    run = mesh.run(LARGE | {"broken": True}, agent="once_broken")
    assert run["status"] == "failed"
    later = mesh.run(agent="clerk")
    mesh.get("/v1/runs")
    mesh.post(f"/v1/runs/{run['run_id']}/retry?wait=none")
    outlive(mesh, later)
    kept = mesh.read(run)
    assert (kept["status"], kept["input"]["text"]) == ("running", LARGE["text"])
    held.release(run)
    eventually(lambda: is_cleared(mesh))


def test_a_session_stays_whole_while_any_of_its_runs_is_kept(mesh):
    # In each session a different run is the one that stays: the first or a later one, named or not.
    gone = [mesh.run(LARGE, agent="clerk", session_id="first goes"), mesh.run(LARGE, agent="clerk")]
    kept = [mesh.run(agent="reviewer", session_id=run["session_id"]) for run in gone]
    kept += [mesh.run(LARGE, agent="reviewer", session_id="first stays"), mesh.run(LARGE, agent="reviewer")]
    gone += [mesh.run(LARGE, agent="clerk", session_id=run["session_id"]) for run in kept[2:]]
    outlive(mesh, *gone)
    for run in kept:
        session = mesh.get(f"/v1/sessions/{run['session_id']}")
        assert (session["input"], session["agents"]) == (LARGE, {"clerk": LARGE})
        mesh.post(f"/v1/runs/{run['run_id']}/cancel")
    eventually(lambda: is_cleared(mesh))


def test_a_key_that_is_used_again_starts_a_run_that_owes_nothing_to_the_first(mesh):
    # This one's timer is ahead of the first run's, which so is still there when it falls due.
    mesh.run(agent="hasty")
    first, dispatched = mesh.run(agent="hasty", idempotency_key="k"), mesh.run(agent="clerk", idempotency_key="c")
    canceled = mesh.http.post(f"/v1/runs/{first['run_id']}/cancel", json={})
    # On a stalled machine it has expired by now.
    assert canceled.is_success or "nobody answered" in mesh.read(first)["error"]
    outlive(mesh, first, dispatched)
    assert mesh.run(agent="clerk", idempotency_key="c")["status"] == "completed"
    second = mesh.run(agent="reviewer", idempotency_key="k")
    eventually(lambda: "4000" not in stored(mesh).get(Stream.TIMERS, {}))
    assert mesh.read(second)["status"] == "waiting"
