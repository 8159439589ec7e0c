"""Resources as the API server returns them."""

from agentmesh.spec.resources import API_VERSION
from agentmesh_operator import plan
from agentmesh_operator.config import Config, Nats
from agentmesh_operator.objects import ref
from agentmesh_operator.pods import Site

CONFIG = Config(namespace="system", image="runtime:1", nats=Nats(url="nats://nats:4222"), gateway_env={"OTEL_X": "1"})
ACCESS = {"url": CONFIG.nats.url, "nats.creds": "creds"}


def resource(kind, name, spec, **metadata):
    metadata = {"name": name, "namespace": "team", "uid": f"uid-{name}", "generation": 1, **metadata}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def declare(mesh=None, code=None, **agents):
    members = [resource("Agent", name, {"mesh": "desk", "replicas": 1, **spec}) for name, spec in agents.items()]
    return plan.Declared(resource("AgentMesh", "desk", mesh or {}), members, code or {})


def manifests(declared):
    site = Site(declared.owner, plan.valid_mesh(declared), CONFIG, ACCESS)
    return {ref(each): each for each in plan.with_replicas(plan.manifests_for(site, declared), declared)}


def pod(declared, name):
    return manifests(declared)["Deployment", f"desk-{name}"]["spec"]["template"]["spec"]


def containers(pod):
    return {each["name"]: each for each in pod.get("initContainers", []) + pod["containers"]}


def env(container):
    return {variable["name"]: variable.get("value") or variable["valueFrom"] for variable in container["env"]}
