"""What callers can ask of a mesh. The gateway serves all of it, and each sidecar a part to its own agent."""
