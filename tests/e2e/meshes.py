"""Test meshes, and calls to their gateways."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx

from agentmesh.spec.mesh import Mesh
from agentmesh.spec.render import resources_for
from tests.e2e.kube import eventually

FRONT = {"handler": "handlers:front"}
WORK = {"handler": "handlers:work"}
PERSON = {"agent_type": "human", "yields": {"ok": "boolean"}}
# For tests of objects alone: the pods exist, and cost nothing.
UNSCHEDULED = {"pod_template": {"spec": {"nodeSelector": {"agentmesh.dev/no-such-node": "true"}}}}
IDLE = {"url": "http://idle/", **UNSCHEDULED}


def rendered(name="desk", settings=None, **agents):
    mesh = Mesh.model_validate({"name": name, "agents": agents, **(settings or {})})
    return resources_for(mesh, Path(__file__).parent)


def idle(name="desk", **agents):
    return rendered(name, {"gateway": UNSCHEDULED}, **agents)


def to(agent, condition=""):
    return {"can_call": [{"agent": agent, "condition": condition}]}


def start(kube, name="desk", **agents):
    kube.apply(*rendered(name, **agents))
    kube.becomes(f"agentmesh/{name}", "Ready")


def revision(kube, name="desk"):
    return kube("get", "agentmesh", name, "--ignore-not-found", "-o", "jsonpath={.status.revision}")


@contextmanager
def new_revision(kube):
    """Waits, after the block, for the edit in it to go live."""
    before = revision(kube)
    yield
    eventually(lambda: revision(kube) != before, 45)


class Gateway:
    def __init__(self, http, tokens):
        self.http, self.tokens = http, tokens

    def call(self, method, path, token="token", **options):
        answer = self.http.request(method, path, headers={"Authorization": f"Bearer {self.tokens[token]}"}, **options)
        assert answer.is_success, answer.text
        return answer.json()

    def run(self, data, wait="end", **fields):
        return self.call("POST", "/v1/runs", params={"wait": wait}, json={"input": data, **fields})

    def ended(self, run_id):
        def look():
            found = self.call("GET", f"/v1/runs/{run_id}")
            return found["status"] not in ("running", "waiting") and found

        return eventually(look, 120)

    def approvals(self):
        return eventually(lambda: self.call("GET", "/v1/approvals", "approver-token")["items"])

    def approve(self, approval):
        self.call(
            "POST", f"/v1/approvals/{approval['id']}", "approver-token", json={"yields": {"ok": True}, "by": "e2e"}
        )
        return self.ended(approval["run_id"])

    def metric(self, name, *labels):
        lines = [line for line in self.http.get("/metrics").text.splitlines() if line.startswith(name + "{")]
        return sum(float(line.rpartition(" ")[2]) for line in lines if all(label in line for label in labels))

    @contextmanager
    def load(self, data):
        """Starts a few runs a second while the block lasts. Gives the ids of those that were accepted, by number."""
        accepted, stop = {}, threading.Event()

        def send():
            for number in itertools.takewhile(lambda _: not stop.wait(0.2), range(2000)):
                headers = {"Authorization": f"Bearer {self.tokens['token']}"}
                answer = self.http.post("/v1/runs?wait=none", json={"input": data(number)}, headers=headers)
                if answer.status_code != 503:
                    accepted[number] = answer.raise_for_status().json()["run_id"]

        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(send)
            try:
                yield accepted
            finally:
                stop.set()
            sending.result()


@contextmanager
def gateway(kube, name="desk"):
    (pod,) = kube.pods(f"agentmesh.dev/mesh={name},app.kubernetes.io/component=gateway")
    with (
        kube.forward(f"pod/{pod['metadata']['name']}", 8080) as address,
        httpx.Client(base_url=f"http://{address}", timeout=90, trust_env=False) as http,
    ):
        yield Gateway(http, kube.secret(f"{name}-gateway"))
