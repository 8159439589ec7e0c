"""An agent's system prompt as far as it is known before a run, for people to read and compare."""

from agentmesh.llm import agent as model_agent
from agentmesh.llm.expected import expected_of
from agentmesh.llm.narration import system_prompt as narration_prompt
from agentmesh.llm.router import Router
from agentmesh.routing.topology import Topology
from agentmesh.spec.agent import Kind
from agentmesh.spec.mesh import Mesh


def system_prompt_of(mesh: Mesh, name: str, *, narration: bool = False) -> str | None:
    """An agent whose only use of a model is its narration gives that prompt unasked."""
    agent = mesh.agents[name]
    if agent.router and not narration:
        return Router.of(mesh, name).system_prompt
    if (agent.prompt or agent.kind is Kind.MODEL) and not narration:
        expected = expected_of(agent, as_manager=mesh.manager.escalate_to == name)
        return model_agent.system_prompt(name, agent, agent.prompt, expected)
    if not agent.narration:
        return None
    candidates = {target: mesh.agents[target].description for target in Topology(mesh).narration_targets(name)}
    return narration_prompt(agent.narration, candidates)
