"""What all the operator's objects share: labels, ownership, and how a wanted one compares with a live one."""

import base64
import hashlib
import json
from collections.abc import Mapping
from typing import Any

from kubernetes.utils.quantity import parse_quantity

from agentmesh.spec.resources import API_VERSION, GROUP, MESH_LABEL, Object

MANAGER = "agentmesh"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
COMPONENT_LABEL = "app.kubernetes.io/component"
AGENT_LABEL = f"{GROUP}/agent"
MANIFEST_ANNOTATION = f"{GROUP}/manifest"
_QUANTITIES = ("requests", "limits")

Ref = tuple[str, str]
"""An object's kind and name."""


def ref(target: Object) -> Ref:
    return target["kind"], target["metadata"]["name"]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def labels_for(mesh: str, component: str = "", agent: str = "") -> dict[str, str]:
    # An agent's name may end in - or _, and a label's value may not.
    value = f"{agent[:46]}.{digest(agent)}" if agent.endswith(("-", "_")) else agent
    labels = {MANAGED_BY_LABEL: MANAGER, MESH_LABEL: mesh, COMPONENT_LABEL: component, AGENT_LABEL: value}
    return {key: value for key, value in labels.items() if value}


def selector_text(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def child(owner: Object, api_version: str, kind: str, name: str, labels: dict[str, str], **body: Any) -> Object:
    """An object that Kubernetes deletes with its mesh. The digest shows when a field was removed from it."""
    mesh = owner["metadata"]
    reference = {"apiVersion": API_VERSION, "kind": "AgentMesh", "name": mesh["name"], "uid": mesh["uid"]}
    metadata = {
        "name": name,
        "namespace": mesh["namespace"],
        "labels": labels,
        "annotations": {} if kind == "Secret" else {MANIFEST_ANNOTATION: digest(body)},
        "ownerReferences": [{**reference, "controller": True}],
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def is_ours(live: Object, mesh: str) -> bool:
    """Whether the operator made the object for this mesh. Labels alone can be copied, so they prove nothing."""
    metadata = live["metadata"]
    applied = any(entry.get("manager") == MANAGER for entry in metadata.get("managedFields", []))
    owners = [owner["name"] for owner in metadata.get("ownerReferences", []) if owner["kind"] == "AgentMesh"]
    return applied and mesh in (*owners, metadata.get("labels", {}).get(MESH_LABEL))


def is_current(live: Object, wanted: Object) -> bool:
    """Whether applying `wanted` would change nothing."""
    # Ownership shows what the values cannot: a replica count or a Secret's key that is no longer wanted, and a list
    # or selector that someone added to, which Kubernetes counts as taking all of it.
    same_fields = _owned(live, "spec") == set(wanted.get("spec", {})) and _owned(live, "data") <= set(
        wanted.get("data", {})
    )
    return same_fields and _covers(live, wanted)


def _owned(live: Object, part: str) -> set[str]:
    ours = [entry["fieldsV1"] for entry in live["metadata"]["managedFields"] if entry.get("manager") == MANAGER]
    return {key.removeprefix("f:") for fields in ours for key in fields.get(f"f:{part}", {})} - {"."}


def _covers(live: object, wanted: object) -> bool:
    """Whether `live` has all that `wanted` has. What the API server or another controller added is no drift."""
    if isinstance(wanted, dict):
        found = live if isinstance(live, dict) else {}
        return all(
            _covers(_amounts(found.get(key)), _amounts(value)) if key in _QUANTITIES else _covers(found.get(key), value)
            for key, value in wanted.items()
        )
    if isinstance(wanted, list) and all(isinstance(item, dict) for item in wanted):
        items = live if isinstance(live, list) else []
        return all(any(_covers(item, value) for item in items) for value in wanted)
    return live == wanted or (live is None and wanted == "")


def _amounts(resources: Any) -> object:
    """The API server respells quantities: 0.5 comes back as 500m."""
    try:
        return {name: parse_quantity(str(amount)) for name, amount in resources.items()}  # type: ignore[no-untyped-call]
    except AttributeError, ValueError:
        return resources


def merge(base: Any, patch: Any) -> Any:
    """Maps merge by key, and lists of named things by name. Anything else is replaced."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: merge(base.get(key), value) for key, value in patch.items()}
    if _is_named_list(base) and _is_named_list(patch):
        patches, known = {item["name"]: item for item in patch}, {item["name"] for item in base}
        merged = [merge(item, patches.get(item["name"], {})) for item in base]
        return merged + [item for item in patch if item["name"] not in known]
    return patch


def encode(values: Mapping[str, str]) -> dict[str, str]:
    return {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}


def decode(secret: Object) -> dict[str, str]:
    return {key: base64.b64decode(value).decode(errors="replace") for key, value in secret.get("data", {}).items()}


def _is_named_list(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(item, dict) and isinstance(item.get("name"), str) for item in value
    )
