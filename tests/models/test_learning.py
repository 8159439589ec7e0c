"""Routes that learn, in whole runs on real NATS."""

import copy
from pathlib import Path

import pytest

from tests.support.client import eventually
from tests.support.mesh import inline, running
from tests.support.patience import await_index

MIN_SAMPLES = 3
ROUTING = {"mode": "learning", "min_samples": MIN_SAMPLES, "explore": 0}
MESH = {
    "name": "shops",
    "entry": "buyer",
    "manager": {"routing": ROUTING},
    "agents": {
        "buyer": {
            "replicas": 2,
            "can_call": [
                {"agent": "steady", "condition": "'steady' in ask"},
                {"agent": "shaky", "condition": "'shaky' in ask"},
                {"agent": "pinned", "condition": "'pinned' in ask", "pinned": True},
                {"agent": "needed", "condition": "'needed' in ask"},
                {"agent": "partner", "condition": "'needed' in ask"},
                {"agent": "absent", "condition": "'absent' in ask"},
            ],
        },
        "steady": {},
        "shaky": {"yields": {"price": "number"}, "retries": 0},
        "pinned": {"yields": {"price": "number"}},
        "needed": {"yields": {"price": "number"}, "can_call": [{"agent": "gate"}]},
        "partner": {"can_call": [{"agent": "gate"}]},
        "gate": {"wait_for": "needed AND partner"},
        "absent": {"replicas": 0, "queue_timeout": 0.1},
    },
}


def quote(given, context):
    if context["agent"] == "shaky" and given.get("price") == "raise":
        raise RuntimeError("the shop is closed")
    return given


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with inline(MESH, tmp_path_factory.mktemp("shops"), dict.fromkeys(MESH["agents"], quote)) as mesh:
        yield mesh


@pytest.fixture
def mesh(shared):
    """With nothing learned, as far as the gateway knows: a sidecar may take a moment longer."""
    await_index(shared)
    for source, target in routes(shared):
        shared.http.delete(f"/v1/routes/{source}/{target}").raise_for_status()
    return shared


def routes(mesh):
    return {(item.pop("source"), item.pop("target")): item for item in mesh.get("/v1/routes")["items"]}


def route(mesh, target, samples):
    eventually(lambda: routes(mesh)["buyer", target]["samples"] == samples)
    return routes(mesh)["buyer", target]


def verdicts(mesh, *ask, **given):
    decisions = mesh.read(mesh.run({"ask": ask, **given}))["steps"][0]["decisions"]
    return {decision["agent"]: decision for decision in decisions if decision["verdict"] != "false"}


def spoil(mesh, target):
    """Each of these runs is a result: nothing is skipped before MIN_SAMPLES."""
    for _ in range(MIN_SAMPLES):
        mesh.run({"ask": [target]})
    return route(mesh, target, MIN_SAMPLES)


def until_shaky_is(mesh, verdict, **given):
    return eventually(lambda: (d := verdicts(mesh, "steady", "shaky", **given)["shaky"])["verdict"] == verdict and d)


def with_routing(**changes):
    changed = copy.deepcopy(MESH)
    changed["manager"]["routing"] |= changes
    return changed


def test_every_replica_skips_a_failing_route_and_logs_its_rate_until_it_is_reset(mesh):
    assert spoil(mesh, "shaky") == {"success_ratio": 0, "samples": MIN_SAMPLES, "skipping": True}
    assert until_shaky_is(mesh, "skipped")["rate"] == 0
    eventually(lambda: all(verdicts(mesh, "steady", "shaky")["shaky"]["verdict"] == "skipped" for _ in range(12)))
    run = mesh.run({"ask": ["steady", "shaky"]})
    assert (run["status"], list(run["result"])) == ("completed", ["steady"])

    mesh.http.delete("/v1/routes/buyer/shaky").raise_for_status()
    assert routes(mesh)["buyer", "shaky"] == {"success_ratio": None, "samples": 0, "skipping": False}
    until_shaky_is(mesh, "taken", price=1)
    assert mesh.http.delete("/v1/routes/buyer/nobody").status_code == 404


def test_errors_and_bad_yields_count_against_a_route_and_the_metric_shows_it(mesh):
    for price in ("raise", "cheap", 5):
        mesh.run({"ask": ["shaky"], "price": price})
    ratio = route(mesh, "shaky", 3)["success_ratio"]
    assert ratio == pytest.approx(1 / (0.974**2 + 0.974 + 1))
    labels = {"mesh": "shops", "source": "buyer", "target": "shaky"}
    assert eventually(lambda: mesh.metric("agentmesh_route_success_ratio", **labels)) == ratio


def test_the_platforms_troubles_do_not_count(mesh):
    run = mesh.run({"ask": ["absent"]})
    assert mesh.read(run)["steps"][1]["status"] == "undeliverable"
    mesh.run({"ask": ["steady"]})
    route(mesh, "steady", 1)
    assert routes(mesh)["buyer", "absent"]["samples"] == 0


def test_pinned_routes_and_those_that_a_gate_needs_are_kept(mesh):
    assert [spoil(mesh, target)["skipping"] for target in ("pinned", "needed", "shaky")] == [False, False, True]
    until_shaky_is(mesh, "skipped")
    decided = verdicts(mesh, "steady", "pinned", "needed")
    assert [decision["verdict"] for decision in decided.values()] == ["taken"] * 4


def test_feedback_is_one_more_result(mesh):
    run = mesh.run({"ask": ["steady"]})
    assert route(mesh, "steady", 1)["success_ratio"] == 1
    mesh.post(f"/v1/runs/{run['run_id']}/feedback", agent="steady", success=False)
    assert route(mesh, "steady", 2)["success_ratio"] == pytest.approx(0.974 / 1.974)


@pytest.mark.parametrize("change", [{"mode": "static"}, {"explore": 1}])
def test_in_static_mode_or_by_exploration_a_failing_route_is_taken_and_recovers(mesh, change):
    spoil(mesh, "shaky")
    until_shaky_is(mesh, "skipped")
    mesh.apply(with_routing(**change))
    try:
        eventually(
            lambda: verdicts(mesh, "steady", "shaky", price=1) and routes(mesh)["buyer", "shaky"]["success_ratio"] > 0.7
        )
    finally:
        mesh.apply(MESH)


def test_the_example_learns_and_remembers_across_a_restart(tmp_path):
    def is_skipped():
        return list(mesh.run({"item": "lamp"})["result"]) == ["steady_shop"]

    with running(Path(__file__).parents[2] / "examples/learning/mesh.yaml", tmp_path) as mesh:
        eventually(is_skipped)
        await_index(mesh)
        learned = routes(mesh)
        assert learned["buyer", "shaky_shop"]["skipping"]
        mesh.restart()
        assert routes(mesh) == learned
        assert any(is_skipped() for _ in range(8))
