apiVersion: v2
name: agentmesh
description: The agentmesh operator, its custom resources, and the NATS servers that hold every mesh's state.
type: application
version: 0.1.0
appVersion: "0.1.0"
# The operator selects Agents by spec.mesh, which custom resources allow from 1.31.
kubeVersion: ">=1.31.0-0"
