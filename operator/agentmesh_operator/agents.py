"""The Deployment of one agent. Routes, prompts and limits are not in it: pods read those from NATS."""

import json
import math
from collections.abc import Mapping

from agentmesh.settings import AGENT_PORT, SIDECAR_API_PORT, SIDECAR_METRICS_PORT
from agentmesh.spec.agent import CALL_TIMEOUT_SECONDS, Kind
from agentmesh.spec.fields import Credential
from agentmesh.spec.resources import GROUP, Object, agent_name, module_path, object_name
from agentmesh_operator import pods
from agentmesh_operator.inputs import CODE_VOLUME
from agentmesh_operator.objects import digest, labels_for, merge

CODE_FOLDER = "/var/run/agentmesh/code"
SHUTDOWN_SECONDS = 30
_OWN_CONTAINER = (Kind.PROGRAM, Kind.HANDLER)


def agent_deployment(site: pods.Site, agent_object: Object, modules: Mapping[str, str]) -> Object:
    """`modules` is the data of the handler's ConfigMap."""
    name = agent_name(agent_object)
    agent, labels = site.mesh.agents[name], labels_for(site.mesh.name, "agent", name)
    spec: Object = {
        # Long enough for a call to finish. Timeouts under the default share one value, so their edits roll nothing.
        "terminationGracePeriodSeconds": math.ceil(max(agent.timeout_seconds, CALL_TIMEOUT_SECONDS)) + SHUTDOWN_SECONDS,
        "imagePullSecrets": agent.image_pull_secrets,
        "containers": [_sidecar(site, name)],
    }
    if agent.service_account_name:
        spec |= {"serviceAccountName": agent.service_account_name, "automountServiceAccountToken": True}
    if agent.kind in _OWN_CONTAINER:
        spec = merge(spec, _program(site, name))
    if config_map := agent_object["spec"].get("handlerConfigMap"):
        spec = merge(spec, _code(config_map, modules))
    template = pods.pod_template(site, labels, spec, agent.pod_template)
    if modules:
        template = merge(template, {"metadata": {"annotations": {f"{GROUP}/code": digest(modules)}}})
    if agent.kind in _OWN_CONTAINER:
        template = _with_native_sidecar(template)
    return pods.deployment(site, object_name(site.mesh.name, name), labels, template)


def stated_replicas(agent_object: Object) -> int | None:
    """The count, if someone chose it. While it is only the CRD's default, whoever scales the Deployment owns it."""
    metadata = agent_object["metadata"]
    applied = metadata.get("annotations", {}).get("kubectl.kubernetes.io/last-applied-configuration") or "{}"
    # A create lists defaulted fields as its own; an apply and a scale list only what they sent.
    exact = [m for m in metadata.get("managedFields", []) if m["operation"] == "Apply" or "subresource" in m]
    count: int = agent_object["spec"]["replicas"]
    stated = (
        count != 1
        or "replicas" in json.loads(applied).get("spec", {})
        or any("f:replicas" in entry.get("fieldsV1", {}).get("f:spec", {}) for entry in exact)
    )
    return count if stated else None


def _sidecar(site: pods.Site, name: str) -> Object:
    agent, credentials = site.mesh.agents[name], _credentials(site, name)
    alone = agent.kind not in _OWN_CONTAINER
    read_by_sidecar = {"OPENAI_BASE_URL", "AGENTMESH_MODEL", *(credential.env for credential in credentials)}
    env = [
        *(variable for variable in agent.env if alone or variable.get("name") in read_by_sidecar),
        *pods.credential_variables(credentials),
        *pods.variables({"AGENTMESH_AGENT": name, "AGENTMESH_API_TOKEN": _api_token(site, name)}),
    ]
    container = pods.runtime_container(site, "sidecar", "metrics", SIDECAR_METRICS_PORT, env)
    if alone:
        return container | {"envFrom": agent.env_from, "resources": agent.resources or site.config.sidecar_resources}
    return container | {"resources": site.config.sidecar_resources}


def _credentials(site: pods.Site, name: str) -> list[Credential]:
    agent = site.mesh.agents[name]
    # A handler's signature may ask for the model, and only its own process can tell.
    asks_model = agent.kind in (Kind.MODEL, Kind.ROUTER, Kind.HANDLER) or agent.prompt or agent.narration
    found = [site.mesh.model_for(name).api_key if asks_model else None, agent.token, *(t.token for t in agent.tools)]
    return [credential for credential in found if credential]


def _program(site: pods.Site, name: str) -> Object:
    """The pod's part for the user's own container."""
    agent, token = site.mesh.agents[name], _api_token(site, name)
    own = {"PORT": AGENT_PORT, "AGENTMESH_URL": f"http://127.0.0.1:{SIDECAR_API_PORT}/{token}", "AGENTMESH_AGENT": name}
    container = {
        "name": "agent",
        "image": agent.image or site.config.image,
        "env": pods.unique([*agent.env, *pods.variables(own)]),
        "envFrom": agent.env_from,
        "resources": agent.resources,
        # The kubelet signals this container first, so its calls must finish before that.
        "lifecycle": {"preStop": {"httpGet": {"path": f"/drain/{token}", "port": SIDECAR_METRICS_PORT}}},
        "securityContext": pods.RESTRICTED,
    }
    command = ["python", "-m", "agentmesh.sdk", agent.handler] if agent.handler else agent.command
    if not agent.image:  # ours, whose entry point passes signals on
        return {"containers": [container | {"args": command, "imagePullPolicy": site.config.image_pull_policy}]}
    # Most images name no user, and would be refused as root.
    return {"containers": [container | {"command": command}], "securityContext": {"runAsUser": pods.USER_ID}}


def _code(config_map: str, modules: Mapping[str, str]) -> Object:
    items = [{"key": key, "path": module_path(key)} for key in sorted(modules)]
    mount = {"name": CODE_VOLUME, "mountPath": CODE_FOLDER, "readOnly": True}
    return {
        "volumes": [{"name": CODE_VOLUME, "configMap": {"name": config_map, "items": items}}],
        "containers": [{"name": "agent", "workingDir": CODE_FOLDER, "volumeMounts": [mount]}],
    }


def _with_native_sidecar(template: Object) -> Object:
    """As an init container that keeps running, the sidecar outlives the agent and records its last answers."""
    sidecar, *others = template["spec"]["containers"]
    before = template["spec"].get("initContainers", [])
    moved = {"containers": others, "initContainers": [*before, sidecar | {"restartPolicy": "Always"}]}
    return template | {"spec": template["spec"] | moved}


def _api_token(site: pods.Site, name: str) -> str:
    """Keeps other pods from draining this one. A hook's path cannot come from a Secret, so it is in the pod's spec."""
    return digest([site.owner["metadata"]["uid"], name])
