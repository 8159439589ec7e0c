"""One installation of the chart, in a namespace of its own."""

import os
from pathlib import Path

import nats
from nats.aio.client import RawCredentials

from tests.e2e.kube import Namespace, eventually, run

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/agentmesh"
IMAGE = os.environ.get("E2E_IMAGE", "example.test/agentmesh:dev")
NATS_IMAGE = os.environ.get("E2E_NATS_IMAGE", "docker.io/library/nats:2.15-alpine")
CRDS = ("crd/agents.agentmesh.dev", "crd/agentmeshes.agentmesh.dev")
OPERATOR = "deployment/agentmesh-operator"
NATS = "statefulset/agentmesh-nats"


class Release:
    """CRDs that were in the cluster before are used and left alone."""

    def __init__(self):
        others = run("kubectl", "get", "deployments", "-A", "-l", "app.kubernetes.io/name=agentmesh", "-o", "name")
        assert not others, "another agentmesh operator runs in this cluster, and would fight this one"
        self.kube = Namespace()
        self.owns_crds = not self.kube.exists(CRDS[0])
        repository, _, tag = IMAGE.rpartition(":")
        self.values = {"image.repository": repository, "image.tag": tag, "nats.image": NATS_IMAGE}
        if not self.owns_crds:
            self.values["crds.install"] = "false"

    def helm(self, verb, *options):
        return run("helm", verb, "agentmesh", *options, "-n", self.kube.name)

    def with_values(self, verb, values=None, *options, chart=CHART):
        self.values |= values or {}
        return self.helm(verb, chart, *options, *(f"--set={key}={value}" for key, value in self.values.items()))

    def install(self, values=None):
        self.with_values("install", values, "--wait", "--timeout=3m")
        return self

    def scale(self, what, replicas):
        self.kube("scale", what, f"--replicas={replicas}")
        self.settle(what)

    def settle(self, what):
        self.kube("rollout", "status", what, "--timeout=3m")
        selector = f"app.kubernetes.io/component={what.rpartition('-')[2]}"
        eventually(lambda: len(self.kube.get("pods", "-l", selector)) == self.kube.get(what)["spec"]["replicas"])

    async def streams_seen_with(self, credentials):
        with self.kube.forward(NATS, 4222) as address:
            async with await nats.connect(address, user_credentials=RawCredentials(credentials)) as client:
                streams = await client.jetstream().streams_info()
                return {stream.config.name: stream for stream in streams}, await client.jetstream().account_info()

    def remove(self):
        ours = ["-l", "app.kubernetes.io/name=agentmesh", "--ignore-not-found"]
        self.kube("delete", "deployments", *ours)
        roles = (f"{kind}/agentmesh-operator-{self.kube.name}" for kind in ("clusterrole", "clusterrolebinding"))
        self.kube("delete", "--ignore-not-found", *roles, *(CRDS if self.owns_crds else ()))
        self.kube.delete()
