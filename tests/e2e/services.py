"""Pods that tests put beside a mesh."""

from tests.e2e.kube import eventually
from tests.e2e.release import IMAGE


def serve(kube, name, port, volumes=(), **container):
    security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    spec = {
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": list(volumes),
        "containers": [
            {"name": name, "image": IMAGE, "securityContext": security, **container}
            | {"readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1}}
        ],
    }
    metadata = {"name": name, "labels": {"app": name}}
    service = {"selector": {"app": name}, "ports": [{"port": port}]}
    eventually(lambda: kube.exists("serviceaccount/default"))
    kube.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
    )
    kube("wait", f"pod/{name}", "--for=condition=Ready", "--timeout=90s")
