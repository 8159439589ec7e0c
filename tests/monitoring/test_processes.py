"""Logs and metrics of real processes."""

import json
import os
import signal

import pytest

from tests.support.client import eventually
from tests.support.mesh import running
from tests.support.steering import request_of

pytestmark = pytest.mark.outside

MARKER = "4111-MARKER"
MESH = """
name: shop
entry: till
agents:
  till:
    handler: shop:till
    retries: 0
    yields: {card: integer}
    can_call: [{agent: clerk, condition: "card > 0"}]
  clerk: {agent_type: human, yields: {ok: boolean}}
"""
CODE = """
def till(given, context):
    match given["do"]:
        case "raise":
            return {"card": int(given["card"])}
        case "chain":
            try:
                return {}[given["card"]]
            except KeyError as error:
                raise RuntimeError("no such card") from error
        case "no json":
            return {given["card"]: object()}
        case "mistype":
            return given
    return {"card": 1, "note": given["card"]}
"""


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    with running(MESH, tmp_path_factory.mktemp("shop"), {"shop.py": CODE}) as mesh:
        yield mesh


def lines(mesh):
    return [json.loads(line.partition(": ")[2]) for line in list(mesh.output) if not line.startswith("nats")]


def lines_of(mesh, run):
    return [line for line in lines(mesh) if line.get("run_id") == run["run_id"]]


@pytest.fixture(scope="module")
def runs(mesh):
    """The marker is in everything that a caller, a handler or a person can write."""
    extras = {"context": {"card": MARKER}, "session_id": MARKER}
    kinds = ("ask", "mistype", "no json", "chain", "raise")
    runs = {do: mesh.run({"do": do, "card": MARKER}, idempotency_key=MARKER + do, **extras) for do in kinds}
    request = request_of(mesh, runs["ask"])
    assert mesh.approve(request, {"ok": MARKER}).status_code == 422
    assert mesh.approve(request, {"ok": True, "note": MARKER}, by=MARKER).is_success
    assert mesh.send(MARKER)["status"] == "undeliverable"
    assert mesh.send("till", {"do": "echo", "card": MARKER}, key=MARKER)["status"] == "delivered"
    assert mesh.http.post("/v1/runs", content=f'{{"input": {MARKER}').is_client_error
    eventually(lambda: len(lines_of(mesh, runs["raise"])) == 2)
    return runs


def test_a_failure_is_logged_as_json_with_its_run_by_the_handler_and_the_sidecar(mesh, runs):
    handler, sidecar = sorted(lines_of(mesh, runs["raise"]), key=lambda line: line["time"])
    assert (handler["level"], handler["agent"]) == ("error", "till")
    assert "ValueError" in str(handler) and "shop.py" in handler["traceback"]
    assert {"mesh": "shop", "agent": "till", "step": 1, "outcome": "handler_error"}.items() <= sidecar.items()


def test_no_log_holds_a_payload_though_the_run_keeps_the_error(mesh, runs):
    assert MARKER in runs["raise"]["error"]
    assert [line for line in mesh.output if MARKER in line] == []


def test_no_metric_holds_a_payload_or_an_id(mesh, runs):
    text = mesh.http.get("/metrics").text
    assert 'agentmesh_deliveries_total{agent="",mesh="shop",outcome="undeliverable"} 1' in text
    assert not any(word in text for word in (MARKER, *(run["run_id"] for run in runs.values())))


def test_a_gateway_that_cannot_read_the_broker_keeps_its_counters_and_reports_no_old_gauges(mesh, runs):
    assert eventually(lambda: mesh.metric("agentmesh_broker_up")) == 1
    broker = mesh.pids["nats"]
    os.kill(broker, signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, broker, os.WSTOPPED | os.WNOWAIT)  # Its threads go on until one has taken the signal.
        text = mesh.http.get("/metrics").text
    finally:
        os.kill(broker, signal.SIGCONT)
    assert 'agentmesh_broker_up{mesh="shop"} 0' in text
    assert "agentmesh_runs_total{" in text and "agentmesh_queue_depth" not in text
    eventually(lambda: "agentmesh_queue_depth{" in mesh.http.get("/metrics").text)
