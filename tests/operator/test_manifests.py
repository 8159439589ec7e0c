import json

import pytest

from agentmesh.settings import GatewaySettings, SidecarSettings
from agentmesh_operator import plan
from agentmesh_operator.broker import outside_access
from agentmesh_operator.inputs import inputs_of, stamped
from agentmesh_operator.objects import decode, is_current, is_ours, labels_for
from tests.operator.builders import containers, declare, env, manifests, pod

PROGRAM = {"image": "user:1"}
KEY = {"env": "LLM_KEY", "secret": {"name": "llm", "key": "key"}}
FROM_KEY = {"secretKeyRef": KEY["secret"]}
MODELS = {"models": {"default": {"baseUrl": "http://llm/v1", "model": "m", "apiKey": KEY}}}


def test_the_users_container_gets_its_own_variables_and_no_credentials():
    spec = pod(declare(MODELS, a=PROGRAM | {"narration": "x", "env": [{"name": "PORT", "value": "1"}]}), "a")
    agent, sidecar = containers(spec)["agent"], containers(spec)["sidecar"]
    assert env(agent).keys() == {"PORT", "AGENTMESH_URL", "AGENTMESH_AGENT"}
    assert env(agent)["PORT"] == "8000"
    assert "volumeMounts" not in agent
    assert spec["automountServiceAccountToken"] is spec["enableServiceLinks"] is False
    assert env(sidecar)["LLM_KEY"] == FROM_KEY


def test_the_processes_can_read_their_environment():
    declared = declare(a=PROGRAM)
    sidecar = SidecarSettings.from_env(env(containers(pod(declared, "a"))["sidecar"]))
    gateway = env(containers(pod(declared, "gateway"))["gateway"])
    assert (sidecar.agent, sidecar.scope, sidecar.host) == ("a", "team_desk", "0.0.0.0")
    assert GatewaySettings.from_env(gateway).nats_creds == sidecar.nats_creds != ""
    assert gateway["OTEL_X"] == "1"


def test_the_sidecar_is_drained_before_the_agent_stops_and_outlives_it():
    spec = pod(declare(a=PROGRAM | {"timeout": "20m"}), "a")
    (sidecar,), (agent,) = spec["initContainers"], spec["containers"]
    assert sidecar["restartPolicy"] == "Always"
    assert agent["lifecycle"]["preStop"]["httpGet"]["path"] == f"/drain/{env(sidecar)['AGENTMESH_API_TOKEN']}"
    assert spec["terminationGracePeriodSeconds"] > 20 * 60


def test_a_url_agent_is_a_sidecar_alone_and_a_person_has_no_pod():
    own = {"env": [{"name": "A", "value": "b"}], "envFrom": [{"secretRef": {"name": "s"}}]}
    declared = declare(
        a={"url": "http://x/", "token": KEY, "canCall": [{"agent": "b"}], **own}, b={"agentType": "human"}
    )
    (sidecar,) = containers(pod(declared, "a")).values()
    assert (env(sidecar)["A"], env(sidecar)["LLM_KEY"], sidecar["envFrom"]) == ("b", FROM_KEY, own["envFrom"])
    assert ("Deployment", "desk-b") not in manifests(declared)


def test_routes_prompts_and_limits_are_in_no_manifest():
    edit = {"prompt": "two", "concurrency": 3, "timeout": 9, "canCall": [{"agent": "b", "condition": "n > 1"}]}
    before = declare(MODELS, a={"prompt": "one", "canCall": [{"agent": "b"}]}, b=PROGRAM)
    assert manifests(before) == manifests(declare(MODELS, a=edit, b=PROGRAM))


def test_a_pod_template_merges_by_name_and_cannot_change_the_selector():
    template = {
        "metadata": {"labels": {"team": "x", "agentmesh.dev/agent": "other"}},
        "spec": {"containers": [{"name": "sidecar", "env": [{"name": "A", "value": "b"}]}, {"name": "extra"}]},
    }
    deployment = manifests(declare(a=PROGRAM | {"podTemplate": template}))["Deployment", "desk-a"]["spec"]
    found = containers(deployment["template"]["spec"])
    assert list(found) == ["sidecar", "agent", "extra"]
    assert {"A", "AGENTMESH_MESH"} <= env(found["sidecar"]).keys()
    assert deployment["template"]["metadata"]["labels"] == deployment["selector"]["matchLabels"] | {"team": "x"}


def test_shipped_packages_are_mounted_as_folders_and_new_code_rolls_the_pod():
    def template(source):
        code = {"c": {"data": {"pkg.__init__.py": "", "pkg.main.py": source}}}
        declared = declare(code=code, a={"handler": "pkg.main:f", "handlerConfigMap": "c"})
        return manifests(declared)["Deployment", "desk-a"]["spec"]["template"]

    items = template("1")["spec"]["volumes"][-1]["configMap"]["items"]
    assert [item["path"] for item in items] == ["pkg/__init__.py", "pkg/main.py"]
    assert template("1") != template("2")


def applied(operation, **entry):
    return {"managedFields": [{"operation": operation, "fieldsV1": {"f:spec": {"f:replicas": {}}}, **entry}]}


def last_applied(spec):
    return {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"spec": spec})}}


@pytest.mark.parametrize(
    ("count", "metadata", "expected"),
    [
        (1, applied("Update") | last_applied({}), None),
        (1, applied("Update") | last_applied({"replicas": 1}), 1),
        (1, applied("Apply"), 1),
        (1, applied("Update", subresource="scale"), 1),
        (0, {}, 0),
        (5, {}, 5),
    ],
)
def test_the_replica_count_is_set_only_if_someone_chose_it(count, metadata, expected):
    declared = declare(a=PROGRAM | {"replicas": count})
    declared.agents[0]["metadata"].update(metadata)
    assert manifests(declared)["Deployment", "desk-a"]["spec"].get("replicas") == expected


@pytest.mark.parametrize(
    ("use", "other_key_rolls"),
    [
        ({"env": [{"name": "A", "valueFrom": FROM_KEY}]}, False),
        ({"envFrom": [{"secretRef": {"name": "llm"}}]}, True),
        ({"podTemplate": {"spec": {"volumes": [{"name": "v", "secret": {"secretName": "llm"}}]}}}, True),
        (
            {
                "podTemplate": {
                    "spec": {"volumes": [{"name": "v", "projected": {"sources": [{"secret": {"name": "llm"}}]}}]}
                }
            },
            True,
        ),
    ],
)
def test_a_secret_rolls_the_pods_that_read_the_changed_key(use, other_key_rolls):
    deployment = manifests(declare(a=PROGRAM | use))["Deployment", "desk-a"]

    def with_secret(key, other, **rest):
        return stamped(deployment, {("Secret", "llm"): {"data": {"key": key, "other": other}, **rest}})

    assert with_secret("1", "1") != with_secret("2", "1")
    assert with_secret("1", "1") == with_secret("1", "1", metadata={"labels": {"new": "label"}})
    assert (with_secret("1", "1") != with_secret("1", "2")) == other_key_rolls


def test_a_missing_secret_or_key_is_named_unless_it_is_optional():
    use = {"env": [{"name": "A", "valueFrom": FROM_KEY}], "envFrom": [{"secretRef": {"name": "x", "optional": True}}]}
    inputs = inputs_of(manifests(declare(a=PROGRAM | use))["Deployment", "desk-a"])
    nats = {("Secret", "desk-nats"): {"data": {"url": "x"}}}
    assert {each.lack(nats) for each in inputs} == {"", 'Secret "llm" does not exist'}
    assert {each.lack(nats | {("Secret", "llm"): {}}) for each in inputs} == {"", 'Secret "llm" has no key "key"'}


def served(manifest, *also_owned):
    """The manifest as it comes back, with the fields of its spec that the operator is listed as owning."""
    owned = [*manifest["spec"], *also_owned]
    fields = [{"manager": "agentmesh", "fieldsV1": {"f:spec": {f"f:{key}": {} for key in owned}}}]
    return json.loads(json.dumps(manifest | {"metadata": manifest["metadata"] | {"managedFields": fields}}))


def test_additions_are_no_drift_but_changes_and_removals_are():
    wanted = manifests(declare(a=PROGRAM))["Deployment", "desk-a"]
    live = served(wanted)
    live["spec"]["replicas"] = 7
    live["spec"]["template"]["spec"]["containers"].insert(0, {"name": "injected"})
    assert is_current(live, wanted)
    assert not is_current(served(wanted, "replicas"), wanted)
    live["spec"]["template"]["spec"]["containers"][1]["image"] = "other"
    assert not is_current(live, wanted)
    larger = manifests(declare(a=PROGRAM | {"env": [{"name": "A", "value": "b"}]}))["Deployment", "desk-a"]
    assert not is_current(served(larger), wanted)


@pytest.mark.parametrize(("written", "current"), [(0.1, True), ("0.1", True), (1, False), ("much", False)])
def test_a_respelt_quantity_is_no_drift(written, current):
    wanted = manifests(declare(a=PROGRAM | {"resources": {"limits": {"cpu": written}}}))["Deployment", "desk-a"]
    live = served(wanted)
    live["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] = "100m"
    assert is_current(live, wanted) == current


def test_labels_alone_do_not_make_an_object_ours():
    wanted = manifests(declare(a=PROGRAM))["Deployment", "desk-a"]
    assert is_ours(served(wanted), "desk")
    assert not is_ours(served(wanted), "other")
    assert not is_ours(wanted, "desk")


def test_every_agent_name_gives_a_label_of_its_own():
    values = [labels_for("m", agent=name)["agentmesh.dev/agent"] for name in ("a", "a_", "a-", "a" * 62 + "_")]
    assert len(set(values)) == 4
    assert all(value[-1].isalnum() and len(value) <= 63 for value in values)


def test_tokens_are_made_once_and_differ():
    declared = declare(a=PROGRAM)
    first = plan.token_secret(declared, None)
    assert plan.token_secret(declared, first) == first
    assert len({*decode(first).values(), *decode(plan.token_secret(declared, None)).values()}) == 4


def test_the_record_gives_back_the_manifests_to_its_own_mesh_only():
    declared, successor = declare(a=PROGRAM), declare(a=PROGRAM)
    successor.owner["metadata"]["uid"] = "new"
    wanted = list(manifests(declared).values())
    assert plan.recorded(declared, plan.record(declared, wanted)) == wanted
    assert plan.recorded(successor, plan.record(declared, wanted)) == []


def test_an_outside_login_goes_into_each_url_and_other_keys_are_not_copied():
    access = outside_access("tls://a,tls://b", {"username": "me", "password": "p@,/", "ca.crt": "ca", "other": "x"})
    assert access == {"url": "tls://me:p%40%2C%2F@a,tls://me:p%40%2C%2F@b", "ca.crt": "ca"}
