"""kopf's watches, which only wake the scheduler. Event handlers alone make kopf write nothing to any object."""

from typing import Any

import kopf

from agentmesh.spec.resources import CHANGE_ANNOTATION
from agentmesh_operator.cluster import RESOURCES
from agentmesh_operator.objects import MANAGED_BY_LABEL, MANAGER
from agentmesh_operator.scheduler import Scheduler

_CHILDREN = ("Deployment", "Service", "NetworkPolicy")
_INPUTS = ("Secret", "ConfigMap")


def watch_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True  # it would need to list CRDs and namespaces
    settings.posting.enabled = False
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = settings.networking.connect_timeout = 10
    settings.networking.request_timeout = 60
    for kind in _CHILDREN:
        settings.watching.label_selectors[RESOURCES[kind]] = f"{MANAGED_BY_LABEL}={MANAGER}"
    settings.watching.field_selectors[RESOURCES["Secret"]] = "type!=helm.sh/release.v1"  # large, and never ours
    return settings


def registry_for(scheduler: Scheduler) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    async def declared(body: kopf.Body, type: str | None, memo: kopf.Memo, resource: kopf.Resource, **_: Any) -> None:
        mark = (body.meta.get("generation"), body.meta.annotations.get(CHANGE_ANNOTATION))
        if type != "MODIFIED" or memo.get("mark") != mark:  # else only a status was written
            scheduler.wake((body["metadata"]["namespace"], body.spec.get("mesh") or body["metadata"]["name"]))
            await changed(body, resource)  # an Agent may have left another mesh
        memo["mark"] = mark

    async def changed(body: kopf.Body, resource: kopf.Resource, **_: Any) -> None:
        scheduler.wake_readers(body["metadata"]["namespace"], (str(resource.kind), body["metadata"]["name"]))

    for kind in ("AgentMesh", "Agent"):
        kopf.on.event(*RESOURCES[kind], id=kind, registry=registry)(declared)
    for kind in (*_CHILDREN, *_INPUTS):
        kopf.on.event(*RESOURCES[kind], id=kind, registry=registry)(changed)
    kopf.on.login(registry=registry)(kopf.login_via_client)
    return registry
