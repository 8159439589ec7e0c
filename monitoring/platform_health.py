"""Every mesh, and the operator."""

from monitoring import routing_health
from monitoring.panels import Column, dashboard_json, graph, label_variable, stat, table
from monitoring.queries import Scope
from monitoring.scales import AGE, FAILED_SHARE, PER_SECOND, RED_AT_ZERO, RED_FROM_ONE, SECONDS, SHARE, Colors

UID = "agentmesh-platform"

_ALL = Scope('namespace=~"$namespace"')
_EACH = Scope(_ALL.matchers, "namespace, mesh")
_OPERATOR = Scope()
"""It runs in a namespace of its own, which the dashboard's choice must not hide."""
_MESH_LEGEND = "{{namespace}}/{{mesh}}"
_MESH_PODS = 'job=~"agentmesh-(gateway|agent)"'
_STORAGE: Colors = ("green", (0.7, "orange"), (0.8, "red"))
_TO_ROUTING = (
    f"/d/{routing_health.UID}?var-namespace=${{__data.fields.Namespace}}&var-mesh=${{__data.fields.Mesh}}"
    "&${datasource:queryparam}&${__url_time_range}"
)
_MESHES = _EACH.grouped("count", _EACH.series("up", _MESH_PODS))

_AT_A_GLANCE = [
    stat("Meshes", "Those with a pod that Prometheus knows of.", f"count({_MESHES})"),
    stat("Deliveries", "In all meshes.", _ALL.rate("deliveries"), PER_SECOND),
    stat(
        "Failed runs",
        "Of the runs and sends that ended in the time range.",
        _ALL.share("runs", 'status="failed"'),
        SHARE,
        FAILED_SHARE,
    ),
    stat("Oldest step", "In any mesh's queues.", _ALL.gauge("queue_age_seconds"), SECONDS, AGE),
    stat("Fullest quota", "A mesh refuses new work at 80%.", _ALL.gauge("storage_used_ratio"), SHARE, _STORAGE),
    stat(
        "Operator connected",
        "Whether it reaches Kubernetes and NATS. Meshes go on working without it.",
        "min(agentmesh_operator_connected) or vector(0)",
        "bool_yes_no",
        RED_AT_ZERO,
    ),
    table(
        "Meshes",
        "Counts are for the time range. A mesh's name leads to its routing health.",
        ["namespace", "mesh"],
        [
            Column(
                "Failing routes",
                f"sum by (namespace, mesh) ({_EACH.gauge('route_failing', 'source, target')})",
                colors=RED_FROM_ONE,
            ),
            Column("Runs", _EACH.count("runs")),
            Column("Failed", _EACH.share("runs", 'status="failed"'), SHARE, FAILED_SHARE),
            Column("Refused", _EACH.count("deliveries", where='outcome="policy_rejected"'), colors=RED_FROM_ONE),
            Column("Oldest step", _EACH.gauge("queue_age_seconds"), SECONDS, AGE),
            Column("Waiting for people", _EACH.gauge("approvals_waiting")),
            Column("Quota used", _EACH.gauge("storage_used_ratio"), SHARE, _STORAGE),
            Column("Gateways up", f"{_EACH.replicas('broker_up')} or 0 * {_MESHES}", colors=RED_AT_ZERO),
        ],
        width=24,
        links={"mesh": _TO_ROUTING},
    ),
]

_WORK = [
    graph("Deliveries", "Of every outcome.", {_MESH_LEGEND: _EACH.rate("deliveries")}, PER_SECOND),
    graph(
        "Steps in queues",
        "Waiting or in progress.",
        {_MESH_LEGEND: f"sum by (namespace, mesh) ({_EACH.gauge('queue_depth', 'agent')})"},
        "short",
    ),
    graph("Tokens a second", "Sent and received.", {_MESH_LEGEND: _EACH.rate("model_tokens")}, "short"),
]

_STATE = [
    graph("Quota used", "A mesh refuses new work at 80%.", {_MESH_LEGEND: _EACH.gauge("storage_used_ratio")}, SHARE),
    graph(
        "Index lag",
        "How far lists of runs, learned rates and counters are behind the log.",
        {_MESH_LEGEND: _EACH.gauge("index_lag_seconds")},
        SECONDS,
    ),
    graph(
        "Resumed steps",
        "Steps taken up again after a crash or a restart. Their agent may have been called twice.",
        {_MESH_LEGEND: _EACH.rate("resumed_steps")},
        PER_SECOND,
    ),
    graph(
        "CPU cores",
        "Gateways and sidecars, without the agents' own containers.",
        {
            _MESH_LEGEND: _EACH.grouped(
                "sum", f"rate({_EACH.series('process_cpu_seconds_total', _MESH_PODS)}[$__rate_interval])"
            )
        },
        "short",
        12,
    ),
    graph(
        "Memory",
        "Gateways and sidecars, without the agents' own containers.",
        {_MESH_LEGEND: _EACH.grouped("sum", _EACH.series("process_resident_memory_bytes", _MESH_PODS))},
        "bytes",
        12,
    ),
]

_THE_OPERATOR = [
    graph(
        "Reconciles",
        "Passes over a mesh. `stalled` means that a mesh is invalid: `kubectl get agentmeshes -A` says which.",
        {"{{result}}": _OPERATOR.rate("reconciles", "result")},
        PER_SECOND,
    ),
    graph(
        "Reconcile time",
        "For one pass over one mesh.",
        {"median": _OPERATOR.quantile(0.5, "reconcile"), "p95": _OPERATOR.quantile(0.95, "reconcile")},
        SECONDS,
    ),
    graph(
        "Operator memory",
        "Resident.",
        {"{{namespace}}": 'max by (namespace) (process_resident_memory_bytes{job="agentmesh-operator"})'},
        "bytes",
    ),
]


def build() -> str:
    namespaces = label_variable("namespace", "agentmesh_broker_up").multi(True).include_all(True).all_value(".*")
    rows = {"At a glance": _AT_A_GLANCE, "Work": _WORK, "State and processes": _STATE, "Operator": _THE_OPERATOR}
    return dashboard_json(UID, "agentmesh / Platform", [namespaces], rows)
