"""How fast the operator is, on the cluster that KUBECONFIG names: `python -m benchmarks.cluster`.

It installs the chart as `make e2e` does, and removes it again.
"""

import re
import statistics
import time

from tests.e2e.kube import Namespace, eventually
from tests.e2e.meshes import FRONT, IDLE, WORK, gateway, idle, rendered, to
from tests.e2e.release import OPERATOR, Release

MESHES, AGENTS_EACH = 20, 10
EDITS = 5


def first_answer_seconds(kube: Namespace) -> float:
    """From before `kubectl apply` of a gateway and two Python agents, to a run through both."""
    objects = rendered(front=FRONT | to("work", "n > 0"), work=WORK)
    begun = time.monotonic()
    kube.apply(*objects)
    kube("wait", "agentmesh/desk", "--for=condition=Ready", "--timeout=3m")
    with gateway(kube) as desk:
        assert list(desk.run({"n": 1})["result"]) == ["work"]
        return time.monotonic() - begun


def edit_seconds(kube: Namespace, threshold: int) -> float:
    """From before `kubectl patch` of a condition, to the end of a run that follows it."""
    with gateway(kube) as desk:
        begun = time.monotonic()
        kube.patch("agent/desk-front", spec={"canCall": [{"agent": "work", "condition": f"n > {threshold}"}]})
        eventually(lambda: list(desk.run({"n": threshold})["result"]) == ["front"], pause=0.05)
        return time.monotonic() - begun


def many_deployments_seconds(kube: Namespace) -> float:
    """No container starts: the agents have zero replicas, and no node takes the gateways."""
    agents = {f"a{n}": IDLE | {"replicas": 0} for n in range(AGENTS_EACH)}
    objects = [each for n in range(MESHES) for each in idle(f"m{n}", **agents)]
    begun = time.monotonic()
    kube.apply(*objects)
    eventually(lambda: len(kube("get", "deployments", "--no-headers").splitlines()) == len(objects), 300, pause=0.5)
    return time.monotonic() - begun


def peak_mebibytes(release: Release) -> float:
    status = release.kube("exec", OPERATOR, "--", "cat", "/proc/1/status")
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def main() -> None:
    release, small, large = Release(), Namespace(), Namespace()
    try:
        release.install()
        print(f"apply to first answer: {first_answer_seconds(small):.1f} s (target 15)")
        edits = [edit_seconds(small, threshold) for threshold in range(1, EDITS + 1)]
        print(f"edit to live: median {statistics.median(edits):.1f} s, worst {max(edits):.1f} s (target 3)")
        small("delete", "agentmesh/desk", "--cascade=foreground")
        print(f"{MESHES * AGENTS_EACH} Agents to Deployments: {many_deployments_seconds(large):.1f} s (target 20)")
        eventually(lambda: large("get", "agents", "--no-headers").count("ScaledToZero") == MESHES * AGENTS_EACH, 300, 2)
        print(f"operator's peak memory: {peak_mebibytes(release):.0f} MiB (target 200)")
    finally:
        small.delete()
        large.delete()
        release.remove()


if __name__ == "__main__":
    main()
