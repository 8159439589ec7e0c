"""A mesh on one machine: the same gateway and sidecars as on Kubernetes, beside a real nats-server."""
