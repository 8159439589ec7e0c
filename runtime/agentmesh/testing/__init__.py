"""Test a mesh in memory, with fake agents and no broker. The routing is the same code that runs in production."""

from agentmesh.calls import CallFailed, Outcome
from agentmesh.testing.fakes import LATER, MissingFake
from agentmesh.testing.run import Run
from agentmesh.testing.sandbox import Sandbox
from agentmesh.testing.worker import Call

__all__ = ["LATER", "Call", "CallFailed", "MissingFake", "Outcome", "Run", "Sandbox"]
