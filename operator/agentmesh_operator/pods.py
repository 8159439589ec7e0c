"""What the pods of gateways and agents have in common."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from agentmesh.settings import BusSettings
from agentmesh.spec.fields import Credential
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.resources import Object
from agentmesh_operator.config import Config
from agentmesh_operator.objects import child, labels_for, merge

USER_ID = 65532
NATS_FOLDER = "/var/run/agentmesh/nats"
NATS_FILES = {"nats_creds": "nats.creds", "nats_ca": "ca.crt", "nats_cert": "tls.crt", "nats_key": "tls.key"}
RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


@dataclass(frozen=True)
class Site:
    """One mesh in its place: all that its manifests depend on."""

    owner: Object
    mesh: Mesh
    config: Config
    nats: Mapping[str, str]
    """The contents of the mesh's NATS Secret."""


def nats_secret_name(mesh: str) -> str:
    return f"{mesh}-nats"


def bus_settings(namespace: str, mesh: str, nats: Mapping[str, str], folder: str) -> BusSettings:
    """For a process that has the NATS Secret's files in `folder`."""
    files = {setting: f"{folder}/{key}" for setting, key in NATS_FILES.items() if key in nats}
    return BusSettings(mesh=mesh, scope=f"{namespace}_{mesh}", nats_url=nats["url"], **files)


def variables(values: Mapping[str, object]) -> list[Object]:
    return [{"name": name, "value": str(value)} for name, value in values.items()]


def secret_variable(name: str, secret: str, key: str) -> Object:
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}


def credential_variables(credentials: Iterable[Credential]) -> list[Object]:
    return [secret_variable(c.env, c.secret.name, c.secret.key) for c in credentials if c.secret]


def unique(env: Iterable[Object]) -> list[Object]:
    """The last of a name wins, as in a container. Server-side apply refuses repeats."""
    return list({str(variable.get("name")): variable for variable in env}.values())


def runtime_container(site: Site, name: str, port_name: str, port: int, env: list[Object]) -> Object:
    """A gateway or a sidecar: the only containers that hold the mesh's NATS credentials."""
    settings = bus_settings(site.owner["metadata"]["namespace"], site.mesh.name, site.nats, NATS_FOLDER)
    own = [
        *variables(settings.to_env() | {"AGENTMESH_HOST": "0.0.0.0"}),
        secret_variable("AGENTMESH_NATS_URL", nats_secret_name(site.mesh.name), "url"),
    ]
    return {
        "name": name,
        "image": site.config.image,
        "imagePullPolicy": site.config.image_pull_policy,
        "args": ["python", "-m", f"agentmesh.{name}"],
        "env": unique([*env, *own]),
        "ports": [{"name": port_name, "containerPort": port}],
        "volumeMounts": [{"name": "agentmesh-nats", "mountPath": NATS_FOLDER, "readOnly": True}],
        "readinessProbe": _probe("/readyz", port, periodSeconds=1, failureThreshold=5),
        "livenessProbe": _probe("/healthz", port, initialDelaySeconds=60, periodSeconds=15, failureThreshold=6),
        "securityContext": RESTRICTED | {"readOnlyRootFilesystem": True},
    }


def pod_template(site: Site, labels: dict[str, str], spec: Object, patch: Object) -> Object:
    base = {
        "enableServiceLinks": False,  # a Service called agentmesh would set AGENTMESH_PORT
        "automountServiceAccountToken": False,
        "imagePullSecrets": site.config.image_pull_secrets,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": [{"name": "agentmesh-nats", "secret": {"secretName": nats_secret_name(site.mesh.name)}}],
    }
    template: Object = merge(merge({"spec": merge(base, spec)}, patch), {"metadata": {"labels": labels}})
    return template


def deployment(site: Site, name: str, labels: dict[str, str], template: Object) -> Object:
    spec = {
        "selector": {"matchLabels": labels},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}},
        "revisionHistoryLimit": 2,
        "template": template,
    }
    return child(site.owner, "apps/v1", "Deployment", name, labels, spec=spec)


def scaled(manifest: Object, replicas: int | None) -> Object:
    """Without a count, the operator does not own the field, and so cannot fight an autoscaler over it."""
    return manifest if replicas is None else manifest | {"spec": manifest["spec"] | {"replicas": replicas}}


def network_policy(site: Site, component: str, port: int) -> Object:
    """Lets in one port. For agents that is the metrics port, so no one can call them past their gates."""
    labels = labels_for(site.mesh.name, component)
    spec = {
        "podSelector": {"matchLabels": labels},
        "policyTypes": ["Ingress"],
        "ingress": [{"ports": [{"port": port, "protocol": "TCP"}]}],
    }
    return child(
        site.owner, "networking.k8s.io/v1", "NetworkPolicy", f"{site.mesh.name}-{component}", labels, spec=spec
    )


def _probe(path: str, port: int, **timing: int) -> Object:
    return {"httpGet": {"path": path, "port": port}, "timeoutSeconds": 5, **timing}
