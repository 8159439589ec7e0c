"""Traces, as an OTLP receiver in another process gets them."""

import json
from contextlib import contextmanager

import pytest

from agentmesh.local.ports import free_port
from tests.models.conftest import serving_tools
from tests.models.scripted import INPUT_TOKENS, ScriptedServer, tool_call
from tests.protocols.servers import script
from tests.support.client import eventually
from tests.support.mesh import inline, running
from tests.support.steering import request_of

SECRET = "the-customers-own-words"
TRACE, CALLER = "a" * 32, "b" * 16
MESH = """
name: shop
entry: split
agents:
  split: {can_call: [{agent: left}, {agent: right}, {agent: never, condition: "text == ''"}]}
  left: {can_call: [{agent: join}]}
  right: {can_call: [{agent: join}]}
  never: {can_call: [{agent: join}]}
  join: {wait_for: left AND right AND never?}
  flaky: {retries: 0}
"""
ONE_AGENT = {"name": "shop", "entry": "flaky", "agents": {"flaky": {"retries": 0}}}
INSTRUMENTED = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))


def work(input_data, context):
    with provider.get_tracer("mine").start_as_current_span("my own work"):
        return {}
"""
failed_runs = set()


async def echo(input_data, context):
    return input_data


async def flaky(input_data, context):
    if input_data.get("fails_once") and context["run_id"] not in failed_runs:
        failed_runs.add(context["run_id"])
        raise RuntimeError(SECRET)
    return input_data


AGENTS = dict.fromkeys(["split", "left", "right", "never", "join"], echo) | {"flaky": flaky}


@pytest.fixture(scope="module")
def receiver():
    grpc_port = free_port()
    with script("otlp_receiver.py", grpc_port) as http:
        http.grpc_url = f"http://127.0.0.1:{grpc_port}"
        yield http


@contextmanager
def variables(receiver, **others):
    with pytest.MonkeyPatch.context() as patch:
        usual = {"EXPORTER_OTLP_ENDPOINT": str(receiver.base_url), "BSP_SCHEDULE_DELAY": "50"}
        for name, value in (usual | others).items():
            patch.setenv(f"OTEL_{name}", value)
        yield


@pytest.fixture(scope="module")
def mesh(receiver, tmp_path_factory):
    with variables(receiver), inline(MESH, tmp_path_factory.mktemp("traced"), AGENTS) as mesh:
        yield mesh


def spans_of(receiver, run):
    return [span for span in receiver.get("/").json() if span["attributes"].get("agentmesh.run.id") == run["run_id"]]


def trace_of(receiver, run, endings=1):
    """All spans of the run's trace, once it has ended."""

    def ended():
        found = [span for span in spans_of(receiver, run) if span["name"].startswith("invoke_workflow")]
        return len(found) >= endings and found[0]["trace"]

    trace = eventually(ended)
    return [span for span in receiver.get("/").json() if span["trace"] == trace]


def by_name(spans):
    named = {span["name"].removeprefix("invoke_agent "): span for span in spans}
    assert len(named) == len(spans)
    return named


def start(mesh, flags, trace=TRACE):
    headers = {"traceparent": f"00-{trace}-{CALLER}-{flags}"}
    return mesh.http.post("/v1/runs?wait=end", json={"input": {}, "agent": "flaky"}, headers=headers).json()


def test_a_run_is_one_trace_in_which_a_join_links_its_contributors(mesh, receiver):
    spans = by_name(trace_of(receiver, mesh.run({"text": SECRET})))
    root = spans.pop("invoke_workflow shop")
    assert (root["parent"], root["service"], root["failed"]) == ("", "shop", False)
    assert spans.keys() == {"split", "left", "right", "join"}
    for span in spans.values():
        assert span["parent"] == root["id"]
        assert root["began"] <= span["began"] < span["ended"] <= root["ended"]
    assert sorted(spans["join"]["links"]) == sorted([spans["left"]["id"], spans["right"]["id"]])
    assert spans["join"]["attributes"]["agentmesh.gate.skipped"] == ["never"]
    assert {"target": "never", "verdict": "false", "by": "condition", "condition": "text == ''"} in spans["split"][
        "events"
    ]
    assert SECRET not in json.dumps([root, spans])


def test_a_failure_is_marked_without_the_agents_words_and_a_retry_has_its_own_span(mesh, receiver):
    run = mesh.run({"fails_once": True}, agent="flaky")
    step, root = trace_of(receiver, run)
    assert (step["failed"], step["attributes"]["error.type"], root["failed"]) == (True, "handler_error", True)
    assert SECRET in run["error"]
    assert SECRET not in json.dumps([step, root])
    mesh.post(f"/v1/runs/{run['run_id']}/retry")
    _, _, step, retry = trace_of(receiver, run, endings=2)
    assert (retry["parent"], step["parent"], retry["failed"]) == (root["id"], retry["id"], False)


def test_a_callers_trace_is_continued_if_it_is_sampled(mesh, receiver):
    unsampled, sampled = start(mesh, "00", "c" * 32), start(mesh, "01")
    root = by_name(trace_of(receiver, sampled))["invoke_workflow shop"]
    assert (root["trace"], root["parent"]) == (TRACE, CALLER)
    assert not spans_of(receiver, unsampled)


def test_a_run_begun_by_mcp_continues_the_trace_in_its_meta(mesh, receiver):
    meta = {"traceparent": f"00-{'d' * 32}-{CALLER}-01"}
    params = {"name": "start_run", "arguments": {"input": {}, "agent": "flaky"}, "_meta": meta}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    answer = mesh.http.post("/mcp", json=call, headers={"Accept": "application/json, text/event-stream"}).json()
    assert trace_of(receiver, answer["result"]["structuredContent"])[0]["trace"] == "d" * 32


def test_the_standard_variables_choose_protocol_name_sampler_and_content(receiver, tmp_path):
    chosen = {
        "EXPORTER_OTLP_ENDPOINT": receiver.grpc_url,
        "EXPORTER_OTLP_PROTOCOL": "grpc",
        "SERVICE_NAME": "till",
        "TRACES_SAMPLER": "traceidratio",
        "TRACES_SAMPLER_ARG": "0.5",
        "INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
    }
    with variables(receiver, **chosen), inline(ONE_AGENT, tmp_path, AGENTS) as mesh:
        above, below = start(mesh, "01", "f" * 32), start(mesh, "00", "1" * 32)
        step, root = trace_of(receiver, below)
    assert (root["service"], root["attributes"]["agentmesh.input"], step["attributes"]["agentmesh.output"]) == (
        "till",
        "{}",
        "{}",
    )
    assert not spans_of(receiver, above)


@pytest.mark.parametrize(
    "chosen", [{"EXPORTER_OTLP_PROTOCOL": "pigeon"}, {"SDK_DISABLED": "true"}, {"TRACES_EXPORTER": "none"}], ids=str
)
def test_runs_go_on_untraced_when_tracing_is_off_or_cannot_be_set_up(receiver, tmp_path, chosen, caplog):
    with variables(receiver, **chosen), inline(ONE_AGENT, tmp_path, AGENTS) as mesh:
        run = mesh.run()
        mesh.get("/v1/runs")  # The indexer has passed the run.
    assert (run["status"], spans_of(receiver, run)) == ("completed", [])
    assert ("use http/protobuf or grpc" in caplog.text) == ("pigeon" in chosen.values())


def test_model_and_tool_calls_are_spans_of_their_step_and_carry_its_traceparent(receiver, tmp_path):
    with ScriptedServer() as server, serving_tools() as tools:
        model = server.scripts["tiny"].says(tool_call("whoami", {}), {"answer": SECRET})
        agent = {
            "prompt": "Answer.",
            "yields": {"answer": "string"},
            "tools": [{"url": f"{tools}/mcp", "allow": ["whoami"]}],
        }
        source = {
            "entry": "a",
            "models": {"default": {"base_url": server.url, "model": "tiny"}},
            "agents": {"a": agent},
        }
        with variables(receiver), inline(source, tmp_path, {}) as mesh:
            step, *calls, _ = trace_of(receiver, mesh.run())
        server.shutdown()
    assert [call["name"] for call in calls] == ["chat tiny", "execute_tool whoami", "chat tiny"]
    assert {call["parent"] for call in calls} == {step["id"]}
    assert calls[0]["attributes"]["gen_ai.usage.input_tokens"] == INPUT_TOKENS
    assert model.headers[0]["traceparent"] == f"00-{step['trace']}-{step['id']}-01"
    assert step["trace"] in model.prompt(), "the tool echoes its _meta"
    assert "idempotency-key" not in json.dumps(calls)


def test_a_handlers_own_spans_go_under_its_step_and_a_trace_outlives_the_gateway(receiver, tmp_path):
    agents = {"work": {"handler": "mine:work", "can_call": [{"agent": "boss"}]}, "boss": {"agent_type": "human"}}
    with variables(receiver), running({"name": "shop", "agents": agents}, tmp_path, {"mine.py": INSTRUMENTED}) as mesh:
        run = mesh.run()
        eventually(lambda: spans_of(receiver, run))
        mesh.kill("gateway")
        mesh.ready()
        mesh.approve(request_of(mesh, run), {})
        spans = by_name(trace_of(receiver, run))
    assert spans.keys() == {"my own work", "work", "boss", "invoke_workflow shop"}
    assert spans["my own work"]["parent"] == spans["work"]["id"]
    assert spans["boss"]["links"] == [spans["work"]["id"]]
