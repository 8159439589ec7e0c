"""What a gateway reports after a known piece of traffic."""

import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentmesh.bus.formats import Record
from agentmesh.calls import Activity, Outcome
from agentmesh.gateway.run_metrics import RunMetrics
from agentmesh.routing.entries import Entry, StepEnded
from agentmesh.routing.events import Decision, Feedback, Finished, Result, Resumed
from agentmesh.routing.state import Origin, Role, State, Status
from agentmesh.service.metrics import Metrics
from tests.monitoring.traffic import desk, exercise
from tests.support.client import eventually


class Samples:
    def __init__(self, mesh):
        self.families = list(text_string_to_metric_families(mesh.http.get("/metrics").text))
        self.all = [sample for family in self.families for sample in family.samples]

    def by(self, name, *labels):
        """The values other than 0, by these labels."""
        found = [sample for sample in self.all if sample.name == f"agentmesh_{name}" and sample.value]
        return {" ".join(sample.labels[label] for label in labels): sample.value for sample in found}

    def counted_series(self):
        counted = [family for family in self.families if family.type != "gauge"]
        return {(sample.name, *sorted(sample.labels.items())) for family in counted for sample in family.samples}


@pytest.fixture(scope="module")
def scrapes(tmp_path_factory):
    with desk(tmp_path_factory.mktemp("desk")) as mesh:
        before, failed = Samples(mesh), exercise(mesh)
        eventually(lambda: mesh.metric("agentmesh_runs_total", status="canceled"))
        return before, Samples(mesh), failed


@pytest.fixture
def seen(scrapes):
    return scrapes[1]


@pytest.fixture
def failed(scrapes):
    """How many orders `bad` failed. One more order followed."""
    return scrapes[2]


def test_runs_and_deliveries(seen, failed):
    assert seen.by("runs_total", "status") == {"completed": 3, "failed": failed + 2, "canceled": 1}
    assert seen.by("deliveries_total", "agent", "outcome") == {
        "triage delivered": failed + 7,
        "good delivered": failed + 2,
        "bad handler_error": failed,
        "left delivered": 2,
        "right delivered": 1,
        "join delivered": 1,
        "join dropped": 1,
        "boss delivered": failed + 2,
        "approver delivered": 1,
        "approver canceled": 1,
        "away policy_rejected": 1,
    }


def test_routes(seen, failed):
    decisions = seen.by("route_decisions_total", "source", "target", "verdict")
    assert [decisions[f"triage bad {verdict}"] for verdict in ("taken", "skipped", "false")] == [failed, 1, 6]
    assert seen.by("condition_errors_total", "source", "target") == {"triage away": 1}
    results = seen.by("route_results_total", "source", "target", "result")
    assert (results["triage bad failure"], results["triage good success"]) == (failed, failed + 2)
    ratios = seen.by("route_success_ratio", "source", "target")
    assert ratios["triage good"] == 1 and "triage bad" not in ratios
    assert seen.by("route_failing", "source", "target") == {"triage bad": 1}


def test_gates_escalations_and_people(seen, failed):
    assert seen.by("gate_rounds_total", "agent", "result") == {"join held": 1, "join stuck": 1}
    assert seen.by("escalations_total", "action") == {"fail": failed + 2}
    assert seen.by("approvals_total", "agent", "outcome") == {"approver delivered": 1, "approver canceled": 1}
    assert seen.by("approvals_waiting", "mesh") == {"desk": 1}
    assert seen.by("approval_age_seconds", "mesh").keys() == {"desk"}


def test_steps_with_and_without_a_key_show_at_an_agent_with_no_replica(seen):
    assert seen.by("queue_depth", "agent") == {"away": 2}
    assert seen.by("queue_age_seconds", "agent").keys() == {"away"}


def test_a_persons_time_is_no_agents_latency(seen, failed):
    steps = seen.by("step_seconds_count", "agent")
    assert steps == seen.by("queue_wait_seconds_count", "agent")
    assert steps["bad"] == failed and "approver" not in steps
    assert seen.by("approval_seconds_count", "agent") == {"approver": 1}
    assert seen.by("run_seconds_bucket", "le")["3600.0"] == failed + 6


def test_every_counter_was_there_at_zero_so_that_its_first_increase_shows(scrapes):
    before, after, _ = scrapes
    assert after.counted_series() == before.counted_series()


def test_the_manual_lists_every_metric_with_its_labels(seen):
    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `(agentmesh_\w+?)(?:_total)?` \|([^|]*)\|", manual, re.MULTILINE))
    for family in (family for family in seen.families if family.name.startswith("agentmesh_")):
        documented = set(re.findall(r"\w+", listed[family.name]))
        for sample in family.samples:
            assert sample.labels.keys() - {"le"} == {"mesh"} | documented, sample


def observed(event, note=None, **state):
    """What one record adds, but for buckets."""
    metrics = Metrics("m")
    origin = Origin("run", "revision", "a", at=10.0)
    RunMetrics(metrics).observe(Record(0, [Entry(event, notes=[note] if note else [])], State(origin, **state)))
    return {
        " ".join([sample.name.removeprefix("agentmesh_"), *list(sample.labels.values())[1:]]): sample.value
        for family in metrics.registry.collect()
        for sample in family.samples
        if sample.name.startswith("agentmesh_") and "le" not in sample.labels
    }


def ended(role=Role.WORK):
    return StepEnded(1, "a", Outcome.DELIVERED, queued_at=10.0, role=role)


def test_a_clock_that_is_behind_gives_no_negative_time():
    added = observed(Finished(1, Result(), began=8.0, at=9.0), ended(), status=Status.COMPLETED, ended_at=9.0)
    assert (added["queue_wait_seconds_sum a"], added["step_seconds_sum a"], added["run_seconds_sum"]) == (0, 1, 0)


def test_narration_counts_for_its_routes_and_tokens_but_is_no_second_delivery():
    call = Activity("model", "small", 11.0, 13.0, input_tokens=5, output_tokens=2)
    event = Finished(1, Result(), (Decision("b", "taken", "narration"),), began=11.0, activities=(call,), at=13.0)
    assert observed(event, ended(Role.NARRATION)) == {
        "route_decisions_total a b taken": 1,
        "model_tokens_total a small input": 5,
        "model_tokens_total a small output": 2,
        "model_call_seconds_count a small": 1,
        "model_call_seconds_sum a small": 2,
    }


def test_a_name_that_a_router_made_up_is_no_label():
    added = observed(Finished(1, Result(), (Decision("made-up", "error", "router"),), at=11.0), ended())
    assert added == {"deliveries_total a delivered": 1, "route_decisions_total a  error": 1}


def test_feedback_counts_for_the_route_and_does_not_end_the_run_again():
    added = observed(Feedback("b", False, ("a",), at=20.0), status=Status.COMPLETED, ended_at=11.0)
    assert added == {"route_results_total a b failure": 1}


def test_a_resumed_step_is_counted():
    assert observed(Resumed(1, at=11.0)) == {"resumed_steps_total": 1}
