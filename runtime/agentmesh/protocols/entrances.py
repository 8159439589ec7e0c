"""What a mesh tells other systems about itself."""

from agentmesh.routing.plan import Plan
from agentmesh.spec.mesh import Mesh


def description_of(mesh: Mesh) -> str:
    return mesh.description or f"The team of agents named {mesh.name}."


def entrances(plan: Plan) -> dict[str, str]:
    """The agents at which a run is meant to start, each with its description."""
    topology = plan.topology
    return {
        name: agent.description or f"Starts a run at {name}."
        for name, agent in plan.mesh.agents.items()
        if topology.entry in (None, name) and name not in topology.guarded and name not in topology.gates
    }
