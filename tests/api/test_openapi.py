"""The OpenAPI document, and the gateway fuzzed against it. FUZZ_EXAMPLES and FUZZ_SEED make a longer run."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.api.desk import AGENTS, MESH, failing
from tests.support.mesh import inline

EXAMPLES, SEED = int(os.environ.get("FUZZ_EXAMPLES", "15")), int(os.environ.get("FUZZ_SEED", "1"))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def operations(document):
    return [(method, path, found) for path, methods in document["paths"].items() for method, found in methods.items()]


def test_the_document_is_valid_openapi(mesh):
    document = mesh.get("/openapi.json")
    schemathesis.openapi.from_dict(document).validate()
    start = document["paths"]["/v1/runs"]["post"]
    assert start["parameters"][0]["schema"] == {"enum": ["end", "none", "reply"], "default": "reply"}
    assert start["responses"].keys() == {"200", "400", "401", "403", "404", "409", "413", "422", "429", "503"}
    assert document["components"]["schemas"]["RunRequest"]["required"] == ["input"]
    assert all(operation["summary"] for _, _, operation in operations(document))


def test_each_call_takes_only_the_token_that_the_document_names(mesh):
    tokens = {"token": mesh.token, "approver_token": mesh.approver_token, "wrong": "x"}
    for method, path, operation in operations(mesh.get("/openapi.json")):
        statuses = {
            name: mesh.http.request(method, path, headers={"Authorization": f"Bearer {token}"}).status_code
            for name, token in tokens.items()
        }
        admitted = [name for name, status in statuses.items() if status not in (401, 403)]
        assert admitted == ([*operation["security"][0]] if path.startswith("/v1/") else [*tokens]), path


@pytest.fixture
def target(tmp_path):
    """A mesh of its own, since the fuzzer leaves runs and rates behind."""
    with inline(MESH, tmp_path, AGENTS) as mesh:
        yield mesh


def real_values(mesh):
    """Made-up ids are all refused alike, so the fuzzer is also given some that exist."""
    failing.add("fuzzed")
    waiting = [mesh.run({"ask": True}) for _ in range(3)]
    ended = [mesh.run({"ask": False}), mesh.run(agent="flaky", session_id="fuzzed")]
    agents = [*AGENTS, "person"]
    return {
        "run_id": [run["run_id"] for run in ended + waiting[:1]],
        "approval_id": [approval["id"] for run in waiting for approval in mesh.approvals(run)],
        "session_id": ["fuzzed", ended[0]["run_id"]],
        "agent": agents,
        "source": agents,
        "target": agents,
        "topic": ["news"],
        "yields": [{"ok": True}, {"ok": None}],
    }


def with_real_values(case, real, choose):
    for part in (case.path_parameters, case.query, case.body):
        for name in sorted(real.keys() & part.keys()) if isinstance(part, dict) else ():
            part[name] = choose.choice(real[name]) if choose.random() < 0.7 else part[name]
    if case.path.endswith("/events"):
        # The stream of a run that waits has no end.
        case.path_parameters["run_id"] = choose.choice(real["run_id"][:2])
    return case


@pytest.mark.timeout(120 + 5 * EXAMPLES)
def test_no_request_gets_a_500_a_hang_or_an_answer_outside_the_document(target):
    document, real = target.get("/openapi.json"), real_values(target)
    schema = schemathesis.openapi.from_dict(document)
    for method, path, operation in operations(document):
        if operation["security"]:
            token = target.token if "token" in operation["security"][0] else target.approver_token
            fuzz(schema[path][method], target.url, token, real)
    assert target.run({"ask": False})["status"] == "completed"


def fuzz(operation, url, token, real):
    @seed(SEED)
    @settings(max_examples=EXAMPLES, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(
        st.one_of(*(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)),
        st.randoms(use_true_random=True),
    )
    def check(case, choose):
        with_real_values(case, real, choose).call_and_validate(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, checks=CHECKS, timeout=60
        )

    check()
