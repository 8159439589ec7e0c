"""The manifests of a mesh's gateway."""

from agentmesh.settings import GATEWAY_PORT
from agentmesh.spec.resources import Object
from agentmesh_operator import pods
from agentmesh_operator.objects import child, labels_for

TOKEN_VARIABLES = {"token": "AGENTMESH_TOKEN", "approver-token": "AGENTMESH_APPROVER_TOKEN"}


def gateway_name(mesh: str) -> str:
    """Of its Deployment, its Service and the Secret with its tokens."""
    return f"{mesh}-gateway"


def gateway_deployment(site: pods.Site) -> Object:
    settings, labels = site.mesh.gateway, labels_for(site.mesh.name, "gateway")
    container = pods.runtime_container(site, "gateway", "http", GATEWAY_PORT, _environment(site)) | {
        "resources": settings.resources or site.config.gateway_resources,
        # Requests go on arriving until every node has heard that the pod is leaving.
        "lifecycle": {"preStop": {"sleep": {"seconds": 3}}},
    }
    template = pods.pod_template(site, labels, {"containers": [container]}, settings.pod_template)
    replicas = settings.replicas if "replicas" in settings.model_fields_set else None
    return pods.scaled(pods.deployment(site, gateway_name(site.mesh.name), labels, template), replicas)


def gateway_service(site: pods.Site) -> Object:
    labels = labels_for(site.mesh.name, "gateway")
    spec = {"selector": labels, "ports": [{"name": "http", "port": GATEWAY_PORT, "targetPort": "http"}]}
    return child(site.owner, "v1", "Service", gateway_name(site.mesh.name), labels, spec=spec)


def _environment(site: pods.Site) -> list[Object]:
    mesh = site.mesh
    return [
        *pods.variables(site.config.gateway_env),
        *pods.credential_variables([mesh.approval_webhook.signing_key] if mesh.approval_webhook else []),
        *(pods.secret_variable(name, gateway_name(mesh.name), key) for key, name in TOKEN_VARIABLES.items()),
    ]
