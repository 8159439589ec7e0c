"""The statuses that one pass leaves on a mesh and its agents."""

from collections.abc import Mapping

from agentmesh.bus.revisions import revision_id
from agentmesh.settings import GATEWAY_PORT
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.resources import Object, agent_name, object_name
from agentmesh_operator.changes import count_stamps
from agentmesh_operator.gateway import gateway_name
from agentmesh_operator.objects import Ref, digest, labels_for, selector_text
from agentmesh_operator.plan import Declared
from agentmesh_operator.status import Health, Held, deployment_health, mesh_health, status_for

Report = list[tuple[Object, Object]]
"""Objects, each with the status that it should have."""


def report(declared: Declared, outcome: Mesh | Held, live: Mapping[Ref, Object], now: str) -> Report:
    """The mesh comes last: once it is Ready, so are its agents."""
    agents = [(agent, *_agent(declared.name, agent, outcome, live)) for agent in declared.agents]
    parts = [health for _, health, _ in agents]
    fields: Object = {"agents": f"{sum(health.state == 'Ready' for health in parts)}/{len(parts)}"}
    if isinstance(outcome, Held):
        overall = outcome.health
    else:
        gateway, revision = gateway_name(declared.name), revision_id(outcome)
        overall = mesh_health([_gateway_health(live["Deployment", gateway]), *parts], revision)
        url = f"http://{gateway}.{declared.owner['metadata']['namespace']}.svc:{GATEWAY_PORT}"
        fields |= {"revision": revision, "gateway": url, "changes": count_stamps(declared.objects)}
    everything = [*agents, (declared.owner, overall, fields)]
    return [(target, status_for(target, health, now, **extra)) for target, health, extra in everything]


def report_without_mesh(mesh: str, agents: list[Object], now: str) -> Report:
    health = Health("Reconciling", "MeshNotFound", f'spec.mesh: there is no AgentMesh "{mesh}" in this namespace')
    return [(agent, status_for(agent, health, now, replicas=0, readyReplicas=0, liveSpec="")) for agent in agents]


def _gateway_health(deployment: Object) -> Health:
    if deployment["spec"]["replicas"]:
        return deployment_health(deployment)
    return Health("Reconciling", "PodsNotReady", "the gateway is scaled to zero")


def _agent(mesh: str, agent: Object, outcome: Mesh | Held, live: Mapping[Ref, Object]) -> tuple[Health, Object]:
    name, spec = agent_name(agent), digest(agent["spec"] | {"replicas": None})
    deployment = live.get(("Deployment", object_name(mesh, name)), {})
    fields = {key: deployment.get("status", {}).get(key, 0) for key in ("replicas", "readyReplicas")}
    fields["selector"] = selector_text(labels_for(mesh, "agent", name))
    if isinstance(outcome, Mesh):
        fields |= {"kind": outcome.agents[name].kind.value, "liveSpec": spec}
    elif name in outcome.culprits:
        return outcome.health, fields
    elif agent.get("status", {}).get("liveSpec") != spec or not (deployment or "agentType" in agent["spec"]):
        return Health("Reconciling", "MeshHeld", f"waits for AgentMesh {mesh}: {outcome.health.reason}"), fields
    if "agentType" in agent["spec"]:
        return Health("Ready", "Available", "a person answers, so there are no pods"), fields
    return deployment_health(deployment), fields
