"""Each of these installs the chart in its own way."""

import json
import shutil
import time
from pathlib import Path

import pytest

from tests.e2e.kube import CommandFailed, eventually, run
from tests.e2e.meshes import FRONT, IDLE, PERSON, WORK, gateway, idle, new_revision, revision, start, to
from tests.e2e.release import CHART, CRDS, IMAGE, NATS, NATS_IMAGE, OPERATOR
from tests.e2e.services import serve

pytestmark = pytest.mark.e2e
EVERYTHING = "agentmesh-all,deployments,services,secrets,networkpolicies"


def test_applied_from_a_template_it_rests_and_outlasts_stalled_watches(own_release, namespace):
    release, kube = own_release, namespace
    values = {"watchNamespace": kube.name, "operator.resyncSeconds": 2, "operator.changeTimeoutSeconds": 2}
    text = release.with_values("template", values, "--skip-tests")
    assert release.with_values("template", values, "--skip-tests") == text
    assert "kind: Secret" not in text
    assert "ClusterRole" not in text
    run("kubectl", "apply", "-f", "-", stdin=text)
    release.settle(NATS)

    # One object of this change never comes, and the wait for it is bounded.
    *objects, _ = idle(**{f"a{n}": IDLE | {"replicas": 0, "resources": {"limits": {"cpu": 0.5}}} for n in range(21)})
    kube.apply(*objects)
    eventually(lambda: kube.get("agentmesh/desk")["status"]["agents"] == "20/20")
    eventually(lambda: kube.get("deployment/desk-gateway")["status"]["updatedReplicas"])
    before = eventually(lambda: versions_at_rest(kube))

    stall_watches(release)  # which restarts the operator
    eventually(lambda: "stalled" in release.kube("logs", OPERATOR, "-c", "proxy"))
    time.sleep(10)
    assert kube.versions(EVERYTHING) == before
    assert "applied" not in release.kube("logs", OPERATOR, "-c", "operator")
    with new_revision(kube):
        kube.patch("agent/desk-a0", spec={"description": "edited"})
    kube.apply(*idle("unseen", work=IDLE))
    eventually(lambda: revision(kube, "unseen"))


def versions_at_rest(kube):
    before = kube.versions(EVERYTHING)
    time.sleep(3)
    return kube.versions(EVERYTHING) == before and before


def stall_watches(release):
    entries = {"cluster": {"server": "http://127.0.0.1:8001"}, "user": {}, "context": {"cluster": "x", "user": "x"}}
    config = {f"{kind}s": [{"name": "x", kind: entry}] for kind, entry in entries.items()} | {"current-context": "x"}
    release.kube("create", "configmap", "proxy", f"--from-literal=config={json.dumps(config)}")
    pod = release.kube.get(OPERATOR)["spec"]["template"]["spec"]
    (operator,) = pod["containers"]
    operator["env"] += [{"name": "KUBERNETES_SERVICE_HOST", "value": ""}, {"name": "KUBECONFIG", "value": "/x/config"}]
    operator["volumeMounts"].append({"name": "proxy", "mountPath": "/x"})
    pod["volumes"].append({"name": "proxy", "configMap": {"name": "proxy"}})
    listening = ["python", "-c", "import socket; socket.create_connection(('127.0.0.1', 8001))"]
    proxy = {
        "name": "proxy",
        "image": IMAGE,
        "command": ["python", "-c", Path(__file__).with_name("stalling_proxy.py").read_text()],
        "restartPolicy": "Always",
        "startupProbe": {
            "exec": {"command": listening},
            "periodSeconds": 1,
            "timeoutSeconds": 9,
            "failureThreshold": 60,
        },
        "securityContext": operator["securityContext"],
    }
    release.kube.patch(OPERATOR, spec={"template": {"spec": pod | {"initContainers": [proxy]}}})
    release.settle(OPERATOR)


def test_an_upgrade_changes_the_crds_and_uninstalling_keeps_them_and_the_data(own_release, namespace, tmp_path):
    release, kube = own_release.install(), namespace
    start(kube, boss=PERSON)
    with gateway(kube) as desk:
        desk.run({})
        (pending,) = desk.approvals()

    newer = shutil.copytree(CHART, tmp_path / "chart")
    definition = newer / "definitions/agents.yaml"
    definition.write_text(definition.read_text().replace("The routes out.", "The newer routes."))
    release.with_values("upgrade", chart=newer)
    assert ("The newer routes." in kube("get", CRDS[0], "-o", "yaml")) == release.owns_crds
    with pytest.raises(CommandFailed, match="cannot take over the streams"):
        release.with_values("upgrade", None, "--set-json=nats.replicas=3")

    release.helm("uninstall", "--wait")
    eventually(lambda: not release.kube.get("pods"))
    assert kube.exists("agentmesh/desk")
    release.install()
    with gateway(kube) as desk:
        eventually(lambda: desk.http.get("/readyz").is_success)
        assert desk.approve(pending)["status"] == "completed"


async def test_with_three_servers_the_loss_of_any_one_loses_no_run(own_release, namespace):
    release, kube = own_release.install({"nats.replicas": 3}), namespace
    assert release.kube.get("pdb/agentmesh-nats")["spec"]["maxUnavailable"] == 1
    start(kube, front=FRONT | to("work"), work=WORK)
    streams, _ = await release.streams_seen_with(kube.secret("desk-nats")["nats.creds"])
    assert {stream.config.num_replicas for stream in streams.values()} == {3}
    with gateway(kube) as desk:
        with desk.load(lambda number: {"seconds": 0.5}) as accepted:
            for server, manner in enumerate([[], ["--now"], []]):
                enough = len(accepted) + 5
                eventually(lambda enough=enough: len(accepted) > enough)
                release.kube("delete", "pod", f"agentmesh-nats-{server}", *manner)
                eventually(lambda server=server: release.kube.exists(f"pod/agentmesh-nats-{server}"))
                release.kube("wait", f"pod/agentmesh-nats-{server}", "--for=condition=Ready", "--timeout=2m")
        runs = [desk.ended(run) for run in accepted.values()]
    assert {(run["status"], len(run["steps"])) for run in runs} == {("completed", 2)}


def test_an_outside_server_with_a_password_and_tls(own_release, namespace, tmp_path):
    release, kube = own_release, namespace
    host, key, certificate = f"outside.{kube.name}.svc", tmp_path / "tls.key", tmp_path / "tls.crt"
    subject = ["-subj", "/CN=outside", "-addext", f"subjectAltName=DNS:{host}"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject)
    kube("create", "secret", "tls", "outside", f"--key={key}", f"--cert={certificate}")
    serve(
        kube,
        "outside",
        4222,
        [{"name": "tls", "secret": {"secretName": "outside"}}, {"name": "data", "emptyDir": {}}],
        image=NATS_IMAGE,
        args=[
            "-js",
            "-sd=/data",
            "--user=me",
            "--pass=p@ss/w,rd",
            "--tls",
            "--tlscert=/tls/tls.crt",
            "--tlskey=/tls/tls.key",
        ],
        volumeMounts=[{"name": name, "mountPath": f"/{name}"} for name in ("tls", "data")],
    )
    login = ["--from-literal=username=me", "--from-literal=password=p@ss/w,rd", f"--from-file=ca.crt={certificate}"]
    release.kube("create", "secret", "generic", "login", *login)
    values = {"nats.external.url": f"tls://{host}:4222", "nats.external.secret": "login", "watchNamespace": kube.name}
    release.install(values | {"gateway.env.OTEL_SERVICE_NAME": "desk"})
    assert not release.kube.get("statefulsets")
    start(kube, work=WORK)
    with gateway(kube) as desk:
        assert desk.run({})["status"] == "completed"
    assert "OTEL_SERVICE_NAME=desk" in kube("set", "env", "deployment/desk-gateway", "--list")
