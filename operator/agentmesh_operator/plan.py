"""From a mesh's resources to the objects that should exist."""

import base64
import gzip
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from agentmesh.routing.check import check
from agentmesh.settings import GATEWAY_PORT, SIDECAR_METRICS_PORT
from agentmesh.spec.agent import Kind
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import InvalidMesh
from agentmesh.spec.resources import Object, agent_name, mesh_from_resources, object_name
from agentmesh_operator import pods
from agentmesh_operator.agents import agent_deployment, stated_replicas
from agentmesh_operator.gateway import TOKEN_VARIABLES, gateway_deployment, gateway_name, gateway_service
from agentmesh_operator.objects import child, decode, encode, labels_for, ref
from agentmesh_operator.status import Health, Held

_RECORD_KEY = "manifests.v1.json.gz"


@dataclass(frozen=True)
class Declared:
    """What the user has applied for one mesh."""

    owner: Object
    agents: list[Object]
    code: Mapping[str, Object | None]
    """The handlers' ConfigMaps, by name."""

    @property
    def name(self) -> str:
        return str(self.owner["metadata"]["name"])

    @property
    def objects(self) -> list[Object]:
        return [self.owner, *self.agents, *filter(None, self.code.values())]


def valid_mesh(declared: Declared) -> Mesh:
    if not declared.agents:
        raise Held(Health("Reconciling", "NoAgents", f"no Agent in this namespace has spec.mesh: {declared.name}"))
    if absent := [name for name, found in declared.code.items() if not found]:
        raise Held(Health("Reconciling", "MissingInput", f'ConfigMap "{absent[0]}" does not exist'))
    try:
        mesh = mesh_from_resources(declared.owner, declared.agents)
        problems = check(mesh)
    except InvalidMesh as error:
        problems = error.problems
    if errors := [problem.in_camel_case() for problem in problems if problem.severity == "error"]:
        culprits = {problem.path[1] for problem in errors if problem.path[:1] == ("agents",) and problem.path[1:]}
        raise Held(Health("Stalled", "InvalidMesh", "\n".join(map(str, errors))), culprits=culprits)
    return mesh


def manifests_for(site: pods.Site, declared: Declared) -> list[Object]:
    """All but the Secrets, and without the agents' replica counts."""
    ports = {"agent": SIDECAR_METRICS_PORT, "gateway": GATEWAY_PORT} if site.config.network_policies else {}
    return [
        *(pods.network_policy(site, component, port) for component, port in ports.items()),
        gateway_service(site),
        gateway_deployment(site),
        *(
            agent_deployment(site, agent, _modules(declared, agent))
            for agent in declared.agents
            if site.mesh.agents[agent_name(agent)].kind is not Kind.HUMAN
        ),
    ]


def with_replicas(manifests: list[Object], declared: Declared) -> list[Object]:
    counts = {("Deployment", object_name(declared.name, agent_name(a))): stated_replicas(a) for a in declared.agents}
    return [pods.scaled(manifest, counts.get(ref(manifest))) for manifest in manifests]


def nats_secret(declared: Declared, nats: Mapping[str, str]) -> Object:
    return _secret(declared, pods.nats_secret_name(declared.name), encode(nats))


def token_secret(declared: Declared, live: Object | None) -> Object:
    """Tokens that exist are kept, so editing the Secret rotates them."""
    present = decode(live or {})
    tokens = {key: present.get(key) or secrets.token_hex(24) for key in TOKEN_VARIABLES}
    return _secret(declared, gateway_name(declared.name), encode(tokens))


def record_name(mesh: str) -> str:
    return f"{mesh}-live"


def record(declared: Declared, manifests: list[Object]) -> Object:
    """What last went live, from which children are repaired while a change is held. Their `env` may be secret."""
    packed = gzip.compress(json.dumps(manifests).encode(), mtime=0)
    return _secret(declared, record_name(declared.name), {_RECORD_KEY: base64.b64encode(packed).decode()})


def recorded(declared: Declared, live: Object | None) -> list[Object]:
    owners = [owner["uid"] for owner in (live or {}).get("metadata", {}).get("ownerReferences", [])]
    if not live or declared.owner["metadata"]["uid"] not in owners or _RECORD_KEY not in live.get("data", {}):
        return []
    manifests: list[Object] = json.loads(gzip.decompress(base64.b64decode(live["data"][_RECORD_KEY])))
    return manifests


def _secret(declared: Declared, name: str, data: dict[str, str]) -> Object:
    return child(declared.owner, "v1", "Secret", name, labels_for(declared.name), data=data)


def _modules(declared: Declared, agent: Object) -> dict[str, str]:
    config_map = declared.code.get(agent["spec"].get("handlerConfigMap")) or {}
    return {**config_map.get("data", {}), **config_map.get("binaryData", {})}
