"""The dashboards' queries and the alerts, on a real Prometheus that scrapes live meshes.

`prod/desk` has two gateways and every kind of trouble. `staging/desk` is healthy. The operator's scheduler and its
metrics are real, but with no cluster here, its passes are stand-ins.
"""

import asyncio
import math
import re
import time
from contextlib import ExitStack, contextmanager
from string import Template
from unittest.mock import AsyncMock

import pytest
from prometheus_client import start_http_server

from tests.monitoring.chart import EVERYTHING, alert_rules, dashboards, of_kind, rendered
from tests.monitoring.prometheus import Pod, scraping
from tests.monitoring.traffic import another_gateway, desk, exercise, full_desk
from tests.support.client import eventually

pytestmark = [pytest.mark.outside, pytest.mark.timeout(300)]

ROUTING, PLATFORM = "agentmesh-routing", "agentmesh-platform"
PANELS = {
    (uid, panel["title"], panel["type"]): panel
    for uid, board in dashboards().items()
    for panel in board["panels"]
    if panel["type"] != "row"
}
ALWAYS_ZERO_HERE = re.compile("storage_used_ratio|index_lag_seconds|resumed_steps")
"""A local broker has no quota, the index keeps up, and nothing crashes."""


@contextmanager
def operator():
    """Yields its metrics port, and a coroutine function that makes one pass of each result."""
    # Only here, as kopf and kubernetes take seconds to import.
    from agentmesh_operator.main import Survey
    from agentmesh_operator.reconciler import Result
    from agentmesh_operator.scheduler import Scheduler
    from tests.operator.builders import CONFIG

    scheduler = Scheduler(lambda key: AsyncMock(**{"reconcile.return_value": (Result(key[1]), None)}))
    meshes = [{"metadata": {"namespace": "prod", "name": result}} for result in Result]
    survey = Survey(AsyncMock(**{"find.return_value": meshes}), CONFIG, None, scheduler)

    async def reconcile():
        await asyncio.wait([asyncio.create_task(survey.repeat())], timeout=0.1)

    server, _ = start_http_server(0, "127.0.0.1")
    with server:
        yield server.server_port, reconcile
        server.shutdown()


def pods_of(namespace, mesh, *more_gateways):
    """With the labels and port names that the operator gives them."""
    from tests.operator.builders import declare, manifests

    made = manifests(declare(a={"image": "user:1"}))
    gateway, agent = (made["Deployment", name]["spec"]["template"] for name in ("desk-gateway", "desk-a"))
    return [
        *(Pod(namespace, gateway, port) for port in (mesh.http.base_url.port, *more_gateways)),
        *(Pod(namespace, agent, seat.port) for seat in mesh._seats),
    ]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    objects, folder = rendered(*EVERYTHING), tmp_path_factory.mktemp
    with ExitStack() as stack:
        operator_port, reconcile = stack.enter_context(operator())
        prod, staging = (stack.enter_context(start(folder("desk"))) for start in (full_desk, desk))
        pods = [
            Pod("system", of_kind("Deployment", objects)["agentmesh-operator"]["spec"]["template"], operator_port),
            *pods_of("prod", prod, stack.enter_context(another_gateway(prod))),
            *pods_of("staging", staging),
        ]
        prometheus = stack.enter_context(scraping(of_kind("PodMonitor", objects).values(), pods, folder("prometheus")))
        eventually(prometheus.is_ready)
        all_answer = f"sum(up) == {len(pods)} and sum(agentmesh_broker_up) == 3"
        eventually(lambda: prometheus.now(all_answer))
        asyncio.run(reconcile())
        staging.run({"kind": "split"})
        prod.send("busy", wait="none")
        prod.send("writer")
        prod.send("absentee", wait="none")
        eventually(lambda: prod.metric("agentmesh_approvals_waiting") == 0)
        exercise(prod)
        eventually(lambda: prometheus.now('agentmesh_runs_total{status="canceled"} > 0'))
        done_at = time.time()
        eventually(lambda: prometheus.freeze_if(f"{all_answer} and min(timestamp(up)) > {done_at}"))
        yield prometheus


def filled(expression, namespace):
    return Template(expression).substitute(namespace=namespace, mesh="desk", __rate_interval="5m", __range="1h")


def results(prometheus, target, namespace):
    return (prometheus.now if target["instant"] else prometheus.so_far)(filled(target["expr"], namespace))


def rows(prometheus, uid, title, namespace):
    """A table as Grafana joins it: by its labels, each column's value."""
    panel, table = PANELS[uid, title, "table"], {}
    titles = panel["transformations"][1]["options"]["renameByName"]
    for target in panel["targets"]:
        for labels, value in results(prometheus, target, namespace):
            table.setdefault(" ".join(labels.values()), {})[titles[f"Value #{target['refId']}"]] = value
    return table


def labels_shown(panel, target):
    if panel["type"] == "table":
        return {name for name in panel["transformations"][1]["options"]["renameByName"] if name.islower()}
    return set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))


@pytest.mark.parametrize("key", PANELS, ids=" ".join)
def test_every_query_of_a_panel_returns_data_with_the_labels_that_it_shows(prometheus, key):
    panel, namespace = PANELS[key], "prod" if key[0] == ROUTING else ".*"
    for target in panel["targets"]:
        found = results(prometheus, target, namespace)
        assert found, target["expr"]
        assert all(labels.keys() == labels_shown(panel, target) and math.isfinite(value) for labels, value in found)
        assert any(value > 0 for _, value in found) or ALWAYS_ZERO_HERE.search(target["expr"]), target["expr"]


def test_the_variables_offer_the_namespaces_and_their_meshes(prometheus):
    for board in dashboards().values():
        for variable in board["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", filled(variable["query"], "prod")).groups()
            assert prometheus.label_values(label, series) == {"namespace": ["prod", "staging"], "mesh": ["desk"]}[label]


def test_the_first_screen_names_the_failing_route_the_skipped_one_and_the_waiting_work(prometheus):
    def having(title, column):
        return {key for key, row in rows(prometheus, ROUTING, title, "prod").items() if row.get(column)}

    assert having("Which route is failing?", "Below threshold") == {"triage bad"}
    assert having("Which route is being skipped?", "Skipped") == {"triage bad"}
    assert having("Where does work wait?", "Oldest step") == {"away", "busy"}
    waiting = rows(prometheus, ROUTING, "Where does work wait?", "prod")
    assert [waiting["away"][column] for column in ("Steps", "Replicas up")] == [2, 0]
    assert [waiting["busy"][column] for column in ("Steps", "Replicas up", "In progress")] == [1, 1, 1]


def test_two_gateways_count_an_event_once_between_them(prometheus):
    counted = prometheus.now('agentmesh_runs_total{namespace="prod", status="canceled"}')
    assert sorted(value for _, value in counted) == [0, 1]


def test_meshes_of_one_name_are_not_mixed(prometheus):
    meshes = rows(prometheus, PLATFORM, "Meshes", ".*")
    columns = ("Failing routes", "Waiting for people", "Gateways up")
    assert {key: [row[column] for column in columns] for key, row in meshes.items()} == {
        "desk prod": [1, 1, 2],
        "desk staging": [0, 0, 1],
    }
    for (uid, *_), panel in PANELS.items():
        for target in panel["targets"] if uid == ROUTING else ():
            assert not any(value > 0 for _, value in results(prometheus, target, "nowhere")), target["expr"]


def test_every_selector_of_an_alert_matches_a_real_series(prometheus):
    for rule in alert_rules():
        selectors = re.findall(r"\b(?:agentmesh_\w+|up)(?:{[^}]*})?", rule["expr"])
        assert selectors and all(map(prometheus.now, selectors)), rule["alert"]


def test_the_troubled_mesh_alone_sets_off_alerts(prometheus):
    def pending():
        alerts = [alert["labels"] for rule in prometheus.rules() for alert in rule["alerts"]]
        return {(labels.get("namespace"), labels["alertname"].removeprefix("AgentMesh")) for labels in alerts}

    troubles = "RouteFailing RouteSkipped ConditionErrors GateStuck RunsFailing NoReplica WorkRefused"
    expected = {("prod", name) for name in troubles.split()} | {("system", "ReconcileErrors"), ("system", "Stalled")}
    eventually(lambda: pending() == expected)
