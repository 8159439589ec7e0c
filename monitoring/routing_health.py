"""One mesh: which route is failing, which is being skipped, and where work waits."""

from monitoring.panels import Column, dashboard_json, graph, label_variable, stat, table
from monitoring.queries import Scope
from monitoring.scales import AGE, FAILED_SHARE, ORANGE_FROM_ONE, PER_SECOND, RED_AT_ZERO, RED_FROM_ONE, SECONDS, SHARE

UID = "agentmesh-routing"

_MESH = Scope('namespace="$namespace", mesh="$mesh"')
_ROUTE, _ROUTE_LEGEND = "source, target", "{{source}} → {{target}}"
_SKIPPED, _FAILURE = 'verdict="skipped"', 'result="failure"'
_FAILING = _MESH.gauge("route_failing", _ROUTE)
_SKIPS = _MESH.count("route_decisions", _ROUTE, _SKIPPED)
_DEPTH = _MESH.gauge("queue_depth", "agent")

_AT_A_GLANCE = [
    stat(
        "Failing routes",
        "Routes whose learned success rate is below the mesh's confidence_threshold.",
        f"sum({_FAILING})",
        colors=RED_FROM_ONE,
    ),
    stat(
        "Skipped routes",
        "Routes that matched and were passed over for their success rate, in the time range.",
        f"sum({_SKIPS} > bool 0)",
        colors=ORANGE_FROM_ONE,
    ),
    stat(
        "Condition errors",
        "Conditions that could not be evaluated, in the time range. `agentmesh explain` gives the cause.",
        _MESH.count("condition_errors"),
        colors=RED_FROM_ONE,
    ),
    stat(
        "Failed runs",
        "Of the runs and sends that ended in the time range.",
        _MESH.share("runs", 'status="failed"'),
        SHARE,
        FAILED_SHARE,
    ),
    stat(
        "Oldest step",
        "The age of the oldest step that waits for an agent or is in progress.",
        _MESH.gauge("queue_age_seconds"),
        SECONDS,
        AGE,
    ),
    stat("Waiting for people", "Requests that nobody has answered yet.", _MESH.gauge("approvals_waiting")),
    table(
        "Which route is failing?",
        "Failures are handler errors, timeouts, incomplete yields and negative feedback, in the time range. "
        "The learned rate also remembers earlier results.",
        ["source", "target"],
        [
            Column("Failures", _MESH.count("route_results", _ROUTE, _FAILURE)),
            Column("Share failed", _MESH.share("route_results", _FAILURE, _ROUTE), SHARE, FAILED_SHARE),
            Column("Learned rate", _MESH.gauge("route_success_ratio", _ROUTE), SHARE),
            Column("Below threshold", _FAILING, "bool_yes_no", RED_FROM_ONE),
        ],
    ),
    table(
        "Which route is being skipped?",
        "Each route's decisions in the time range. A skipped route matched, but its learned rate was too low.",
        ["source", "target"],
        [
            Column("Skipped", _SKIPS, colors=ORANGE_FROM_ONE),
            Column("Error", _MESH.count("route_decisions", _ROUTE, 'verdict="error"'), colors=RED_FROM_ONE),
            Column("Condition false", _MESH.count("route_decisions", _ROUTE, 'verdict="false"')),
            Column("Taken", _MESH.count("route_decisions", _ROUTE, 'verdict="taken"')),
        ],
    ),
    table(
        "Where does work wait?",
        "Each agent's queue, now. The 95th percentiles are over the time range.",
        ["agent"],
        [
            Column("Oldest step", _MESH.gauge("queue_age_seconds", "agent"), SECONDS, AGE),
            Column("Steps", _DEPTH),
            Column("In progress", _MESH.replicas("calls_in_progress", "agent")),
            Column("Replicas up", f"{_MESH.replicas('agent_up', 'agent')} or 0 * {_DEPTH}", colors=RED_AT_ZERO),
            Column("Wait, p95", _MESH.quantile(0.95, "queue_wait", "agent", "$__range"), SECONDS),
            Column("Step, p95", _MESH.quantile(0.95, "step", "agent", "$__range"), SECONDS),
        ],
        width=24,
    ),
]

_ROUTES = [
    graph(
        "Learned success rate",
        "Recent results weigh more.",
        {_ROUTE_LEGEND: _MESH.gauge("route_success_ratio", _ROUTE)},
        SHARE,
    ),
    graph(
        "Route failures",
        "Results that count against a route.",
        {_ROUTE_LEGEND: f"{_MESH.rate('route_results', _ROUTE, _FAILURE)} > 0"},
        PER_SECOND,
    ),
    graph(
        "Skips and condition errors",
        "Routes that may have been meant to run, and did not.",
        {
            f"{_ROUTE_LEGEND} skipped": f"{_MESH.rate('route_decisions', _ROUTE, _SKIPPED)} > 0",
            f"{_ROUTE_LEGEND} error": f"{_MESH.rate('condition_errors', _ROUTE)} > 0",
        },
        PER_SECOND,
    ),
]

_AGENTS = [
    graph("Queue depth", "Steps that wait or are in progress.", {"{{agent}}": _DEPTH}, "short"),
    graph(
        "Step time, p95",
        "From a step's first attempt to its end, retries included.",
        {"{{agent}}": _MESH.quantile(0.95, "step", "agent")},
        SECONDS,
    ),
    graph(
        "Deliveries that went wrong",
        "Every outcome but `delivered`.",
        {"{{agent}} {{outcome}}": _MESH.rate("deliveries", "agent, outcome", 'outcome!="delivered"') + " > 0"},
        PER_SECOND,
    ),
]

_GATES_AND_PEOPLE = [
    graph(
        "Gate rounds",
        "A round fires because its expression held, its timeout passed or the manager said to proceed; or it is stuck.",
        {"{{agent}} {{result}}": f"{_MESH.rate('gate_rounds', 'agent, result')} > 0"},
        PER_SECOND,
    ),
    graph(
        "Escalations",
        "By what was done about them.",
        {"{{action}}": _MESH.rate("escalations", "action")},
        PER_SECOND,
    ),
    graph(
        "Oldest request to a person",
        "How long it has waited.",
        {"age": _MESH.gauge("approval_age_seconds")},
        SECONDS,
    ),
    table(
        "Requests to people",
        "Those that ended in the time range.",
        ["agent"],
        [
            Column("Answered", _MESH.count("approvals", "agent", 'outcome="delivered"')),
            Column("Timed out", _MESH.count("approvals", "agent", 'outcome="timeout"'), colors=RED_FROM_ONE),
            Column("Canceled", _MESH.count("approvals", "agent", 'outcome="canceled"')),
            Column("Answer, median", _MESH.quantile(0.5, "approval", "agent", "$__range"), SECONDS),
        ],
        width=24,
    ),
]

_RUNS_AND_MODELS = [
    graph("Runs", "Runs and sends, by how they ended.", {"{{status}}": _MESH.rate("runs", "status")}, PER_SECOND, 12),
    graph(
        "Run time",
        "From start to end, waits for people included.",
        {"median": _MESH.quantile(0.5, "run"), "p95": _MESH.quantile(0.95, "run")},
        SECONDS,
        12,
    ),
    graph(
        "Tokens a second",
        "As the model's server reports them.",
        {"{{agent}} {{model}} {{direction}}": _MESH.rate("model_tokens", "agent, model, direction")},
        "short",
        12,
    ),
    graph(
        "Model time, p95",
        "For one call to a model.",
        {"{{agent}} {{model}}": _MESH.quantile(0.95, "model_call", "agent, model")},
        SECONDS,
        12,
    ),
]


def build() -> str:
    variables = [
        label_variable("namespace", "agentmesh_broker_up"),
        label_variable("mesh", 'agentmesh_broker_up{namespace="$namespace"}'),
    ]
    rows = {
        "At a glance": _AT_A_GLANCE,
        "Routes": _ROUTES,
        "Agents": _AGENTS,
        "Gates and people": _GATES_AND_PEOPLE,
        "Runs and models": _RUNS_AND_MODELS,
    }
    return dashboard_json(UID, "agentmesh / Routing health", variables, rows)
