"""The status of a mesh and its agents, in the conditions that kubectl, Flux and Helm understand."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from agentmesh.spec.resources import Object

MAX_MESSAGE_CHARS = 4096
CONDITIONS = ("Ready", "Reconciling", "Stalled")


@dataclass(frozen=True)
class Health:
    """Exactly one of the three conditions is true."""

    state: Literal["Ready", "Reconciling", "Stalled"]
    reason: str
    message: str


class Held(Exception):
    """The change cannot go live. Whatever was live goes on serving."""

    def __init__(self, health: Health, retry_seconds: float = math.inf, culprits: Collection[object] = ()) -> None:
        super().__init__(health.message)
        self.health = health
        self.retry_seconds = retry_seconds
        self.culprits = culprits
        """The agents at fault."""


def deployment_health(deployment: Object) -> Health:
    name, wanted = deployment["metadata"]["name"], deployment["spec"]["replicas"]
    status = deployment.get("status", {})
    if status.get("observedGeneration") != deployment["metadata"]["generation"]:
        return Health("Reconciling", "RollingOut", f"Deployment {name} has changed")
    ready, old = status.get("readyReplicas", 0), status.get("replicas", 0) - status.get("updatedReplicas", 0)
    if not old and not wanted:
        return Health("Ready", "ScaledToZero", "work waits for a replica")
    if not old and ready:
        return Health("Ready", "Available", f"{ready} of {wanted} pods are ready")
    if failure := _failure(status.get("conditions", [])):
        return Health("Stalled", "RolloutFailed", f"Deployment {name}: {failure}")
    if old:
        return Health("Reconciling", "RollingOut", f"Deployment {name} still has {old} old pods")
    return Health("Reconciling", "PodsNotReady", f"Deployment {name} has no ready pod")


def mesh_health(parts: Collection[Health], revision: str) -> Health:
    """The worst of the gateway and the agents."""
    for state in ("Stalled", "Reconciling"):
        if found := [health for health in parts if health.state == state]:
            return Health(found[0].state, found[0].reason, "; ".join(health.message for health in found))
    return Health("Ready", "Serving", f"revision {revision} is live")


def status_for(target: Object, health: Health, now: str, **fields: object) -> Object:
    """Equal to the object's present status unless something has changed, so that nothing is written at rest."""
    before, generation = target.get("status", {}), target["metadata"]["generation"]
    since = {(c["type"], c["status"]): c["lastTransitionTime"] for c in before.get("conditions", [])}
    conditions = [
        {
            "type": kind,
            "status": str(kind == health.state),
            "reason": health.reason,
            "message": health.message[:MAX_MESSAGE_CHARS] if kind in ("Ready", health.state) else "",
            "observedGeneration": generation,
            "lastTransitionTime": since.get((kind, str(kind == health.state)), now),
        }
        for kind in CONDITIONS
    ]
    return {**before, **fields, "observedGeneration": generation, "conditions": conditions}


def event_for(target: Object, status: Object, now: str) -> Object | None:
    """An Event for a new revision, a new reason or a new cause of a stall. An Agent gets one only when it stalls."""
    metadata, (ready, _, stalled) = target["metadata"], status["conditions"]
    routine = target["kind"] == "Agent" and stalled["status"] == "False"
    if routine or _headline(target.get("status", {})) == _headline(status):
        return None
    subject = {key: metadata[key] for key in ("name", "namespace", "uid")}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": f"{metadata['name']}-", "namespace": metadata["namespace"]},
        "involvedObject": {"apiVersion": target["apiVersion"], "kind": target["kind"], **subject},
        "type": "Warning" if stalled["status"] == "True" else "Normal",
        "reason": ready["reason"],
        "message": ready["message"],
        "source": {"component": "agentmesh-operator"},
        "firstTimestamp": now,
        "lastTimestamp": now,
    }


def _headline(status: Object) -> list[object]:
    stalls = [(c["reason"], c["message"]) for c in status.get("conditions", []) if c["type"] == "Stalled"]
    return [status.get("revision"), *stalls]


def _failure(conditions: list[Object]) -> str:
    failures = {("ReplicaFailure", "True"), ("Progressing", "False")}
    return next((c["message"] for c in conditions if (c["type"], c["status"]) in failures), "")
