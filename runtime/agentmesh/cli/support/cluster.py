"""A mesh in a cluster, reached through the user's own kubectl, and so with all that their kubeconfig can do."""

import base64
import json
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agentmesh.cli.support.options import Target
from agentmesh.cli.support.screen import Failure
from agentmesh.settings import GATEWAY_PORT

_FORWARDING = re.compile(r"Forwarding from (127\.0\.0\.1:\d+)")


class Cluster:
    def __init__(self, target: Target) -> None:
        if not shutil.which("kubectl"):
            raise Failure("kubectl is not on PATH; install it, or give the gateway's address with --url")
        flags = {"--context": target.kube_context, "--namespace": target.namespace}
        self._kubectl = ["kubectl", *(f"{flag}={value}" for flag, value in flags.items() if value)]
        self._mesh = target.mesh or self._only_mesh()

    def tokens(self) -> tuple[str, str]:
        """The caller's and the approver's."""
        data = self._get(f"secret/{self._mesh}-gateway")["data"]
        return base64.b64decode(data["token"]).decode(), base64.b64decode(data["approver-token"]).decode()

    @contextmanager
    def forwarded(self) -> Iterator[str]:
        """The URL of the gateway, on a port of this machine."""
        service = f"service/{self._mesh}-gateway"
        command = [*self._kubectl, "port-forward", "--address=127.0.0.1", service, f":{GATEWAY_PORT}"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        try:
            assert process.stdout
            yield f"http://{_address_in(process.stdout, service)}"
        finally:
            process.terminate()
            process.wait()

    def _only_mesh(self) -> str:
        names: list[str] = [item["metadata"]["name"] for item in self._get("agentmeshes.agentmesh.dev")["items"]]
        if not names:
            raise Failure("that namespace has no mesh; `kubectl get agentmesh -A` lists them all")
        if len(names) > 1:
            raise Failure(f"that namespace has several meshes; choose from {', '.join(names)} with --mesh")
        return names[0]

    def _get(self, what: str) -> Any:
        done = subprocess.run([*self._kubectl, "get", what, "--output=json"], capture_output=True, text=True)
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2]
            raise Failure(f"kubectl could not get {what}: {said}\nCheck --mesh, --namespace and --context.")
        return json.loads(done.stdout)


def _address_in(output: Iterator[str], service: str) -> str:
    said = ""
    for line in output:
        if match := _FORWARDING.match(line):
            # kubectl prints a line for each connection, and would stall on a full pipe.
            threading.Thread(target=lambda: all(output), daemon=True).start()
            return match[1]
        said = line.strip()
    raise Failure(f"kubectl could not forward a port to {service}: {said}")
