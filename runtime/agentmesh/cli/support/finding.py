"""Which mesh a command means. A token that we find is only ever sent to the mesh that it was found with."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from agentmesh.cli.support.cluster import Cluster
from agentmesh.cli.support.gateway import Gateway
from agentmesh.cli.support.interrupts import interruptible
from agentmesh.cli.support.options import Target
from agentmesh.cli.support.screen import Failure
from agentmesh.local.running import Running, mesh_up_in, meshes_up_near

_NONE_FOUND = """no mesh is up in this folder or above it
  Start one:       agentmesh up FILE
  In a cluster:    add --mesh NAME, or -n NAMESPACE
  Anywhere else:   add --url URL, and set AGENTMESH_TOKEN"""


@contextmanager
def connected(target: Target) -> Iterator[Gateway]:
    with interruptible(), ExitStack() as stack, _find(target, stack) as gateway:
        yield gateway


def _find(target: Target, stack: ExitStack) -> Gateway:
    names_a_cluster = bool(target.namespace or target.kube_context)
    if sum(map(bool, (target.url, target.data, names_a_cluster or target.mesh))) > 1:
        raise click.UsageError("give only one of --url, --data, and --mesh with --namespace and --context")
    if target.data:
        if running := mesh_up_in(target.data):
            return _local(target, running)
        raise Failure(f"no mesh is up with its data in {target.data}; give the folder that `up --data` was given")
    near = [] if names_a_cluster else [r for r in meshes_up_near(Path.cwd()) if target.mesh in (None, r.mesh)]
    if names_a_cluster or (target.mesh and not near):
        return _in_cluster(target, stack)
    if not target.mesh and (url := target.url or os.environ.get("AGENTMESH_URL")):
        return _at_url(target, url.rstrip("/"), near)
    if len(near) > 1:
        raise Failure(f"several meshes are up here; choose from {', '.join(r.mesh for r in near)} with --mesh")
    if not near:
        raise Failure(_NONE_FOUND)
    return _local(target, near[0])


def _local(target: Target, running: Running) -> Gateway:
    return Gateway(running.url, target.token or running.token, target.approver_token or running.approver_token)


def _at_url(target: Target, url: str, near: list[Running]) -> Gateway:
    if running := next((running for running in near if running.url == url), None):
        return _local(target, running)
    token = target.token or os.environ.get("AGENTMESH_TOKEN")
    return Gateway(url, token, target.approver_token or os.environ.get("AGENTMESH_APPROVER_TOKEN"))


def _in_cluster(target: Target, stack: ExitStack) -> Gateway:
    """The environment's tokens are left alone: they may well be those of a mesh on this machine."""
    cluster = Cluster(target)
    tokens = (target.token, target.approver_token) if target.token or target.approver_token else cluster.tokens()
    return Gateway(stack.enter_context(cluster.forwarded()), *tokens, is_forwarded=True)
