"""The Secrets and ConfigMaps that a pod reads, so that a change to one rolls exactly its users."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from agentmesh.spec.resources import GROUP, Object
from agentmesh_operator.objects import Ref, digest, merge

INPUTS_ANNOTATION = f"{GROUP}/inputs"
CODE_VOLUME = "agentmesh-code"
_KINDS = {"secret": "Secret", "configMap": "ConfigMap"}


@dataclass(frozen=True)
class Input:
    source: Ref
    keys: tuple[str, ...]
    """Empty when the pod reads them all."""
    optional: bool

    def values(self, sources: Mapping[Ref, Object]) -> dict[str, str]:
        found = sources.get(self.source, {})
        data = found.get("data", {}) | found.get("binaryData", {})
        return {key: value for key, value in data.items() if not self.keys or key in self.keys}

    def lack(self, sources: Mapping[Ref, Object]) -> str:
        """Why a pod could not start with these sources; empty if it could."""
        kind, name = self.source
        if self.optional:
            return ""
        if self.source not in sources:
            return f'{kind} "{name}" does not exist'
        absent = [key for key in self.keys if key not in self.values(sources)]
        return f'{kind} "{name}" has no key "{absent[0]}"' if absent else ""


def inputs_of(manifest: Object) -> list[Input]:
    """A handler's code is left out: it is part of a change, and goes live only with the rest."""
    pod = manifest["spec"]["template"]["spec"] if manifest["kind"] == "Deployment" else {}
    pod = pod | {"volumes": [volume for volume in pod.get("volumes", []) if volume.get("name") != CODE_VOLUME]}
    return [_input(kind, reference) for field, kind in _KINDS.items() for reference in _references(pod, field)]


def stamped(manifest: Object, sources: Mapping[Ref, Object]) -> Object:
    """The mesh's NATS credentials are always in the digest, so reading it does not help to guess a weak password."""
    if not (inputs := inputs_of(manifest)):
        return manifest
    annotations = {INPUTS_ANNOTATION: digest([found.values(sources) for found in inputs])}
    result: Object = merge(manifest, {"spec": {"template": {"metadata": {"annotations": annotations}}}})
    return result


def _input(kind: str, reference: Object) -> Input:
    """The API server has not seen the reference yet, so it may be malformed. Saying how is left to the server."""
    items = reference["items"] if isinstance(reference.get("items"), list) else [reference]
    keys = tuple(str(item["key"]) for item in items if isinstance(item, dict) and "key" in item)
    name = str(reference.get("secretName") or reference["name"])
    return Input((kind, name), keys, bool(reference.get("optional")))


def _references(node: object, field: str) -> Iterator[Object]:
    """Variables, envFrom, volumes and projected volumes all name their source under one of three keys."""
    if isinstance(node, list):
        for item in node:
            yield from _references(item, field)
    elif isinstance(node, dict):
        for key, value in node.items():
            if key not in (field, f"{field}Ref", f"{field}KeyRef"):
                yield from _references(value, field)
            elif isinstance(value, dict) and (value.get("name") or value.get("secretName")):
                yield value
