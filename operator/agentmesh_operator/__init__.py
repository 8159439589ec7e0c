"""The Kubernetes operator: it turns AgentMesh and Agent resources into running meshes."""
