"""The systems that agentmesh is measured against. Each runs in a virtual environment of its own."""
