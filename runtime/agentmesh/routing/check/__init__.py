"""What can be known about a mesh before it runs. What the engine cannot run is an error; doubtful flow is a warning."""

from agentmesh.routing.check.agents import agent_problems
from agentmesh.routing.check.expressions import condition_problems, read_conditions
from agentmesh.routing.check.flow import flow_problems
from agentmesh.routing.check.gates import gate_problems
from agentmesh.routing.check.references import reference_problems
from agentmesh.routing.check.starts import start_problems
from agentmesh.routing.topology import Topology
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import Problem


def check(mesh: Mesh) -> list[Problem]:
    broken_graph = list(reference_problems(mesh))
    problems = [*broken_graph, *agent_problems(mesh), *condition_problems(mesh)]
    # One misspelt name would show up again as a dead gate and as every agent behind it.
    if not broken_graph:
        topology, conditions = Topology(mesh), read_conditions(mesh)
        problems += start_problems(mesh, topology)
        problems += gate_problems(mesh, topology, conditions)
        problems += flow_problems(mesh, topology, conditions)
    return problems
