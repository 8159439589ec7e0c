"""The few Kubernetes calls that the operator makes, on plain dicts."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from kubernetes.aio.client import ApiClient

from agentmesh.spec.resources import API_VERSION, Object
from agentmesh_operator.objects import MANAGER

REQUEST_TIMEOUT_SECONDS = 15
RESOURCES = {
    "AgentMesh": (API_VERSION, "agentmeshes"),
    "Agent": (API_VERSION, "agents"),
    "Deployment": ("apps/v1", "deployments"),
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies"),
    "Service": ("v1", "services"),
    "Secret": ("v1", "secrets"),
    "ConfigMap": ("v1", "configmaps"),
    "Event": ("v1", "events"),
}


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Cluster:
    def __init__(self, client: ApiClient) -> None:
        self._client = client

    async def get(self, kind: str, namespace: str, name: str) -> Object | None:
        with _unless_gone():
            return await self._request("GET", _path(kind, namespace, name))
        return None

    async def find(self, kind: str, namespace: str, **selectors: str) -> list[Object]:
        """An empty namespace means all."""
        found = await self._request("GET", _path(kind, namespace), **selectors)
        return [{"apiVersion": found["apiVersion"], "kind": kind, **item} for item in found["items"]]

    async def create(self, manifest: Object) -> Object:
        path = _path(manifest["kind"], manifest["metadata"]["namespace"])
        return await self._request("POST", path, manifest, fieldManager=MANAGER)

    async def apply(self, manifest: Object, *, dry_run: bool = False) -> Object:
        options = {"fieldManager": MANAGER, "force": "true"} | ({"dryRun": "All"} if dry_run else {})
        return await self._request("PATCH", _path_of(manifest), manifest, "application/apply-patch+yaml", **options)

    async def set_status(self, target: Object, status: Object) -> None:
        # The test keeps an object that was deleted and made again from getting its predecessor's status.
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": target["metadata"]["uid"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        path = f"{_path_of(target)}/status"
        with _unless_gone():
            await self._request("PATCH", path, patch, "application/json-patch+json", fieldManager=MANAGER)

    async def delete(self, target: Object) -> None:
        with _unless_gone():
            await self._request("DELETE", _path_of(target), {"preconditions": {"uid": target["metadata"]["uid"]}})

    async def _request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json", /, **query: str
    ) -> Object:
        request = await self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Accept": "application/json", "Content-Type": content_type},
            body=body,
            auth_settings=["BearerToken"],
        )
        response = await self._client.call_api(*request, _request_timeout=REQUEST_TIMEOUT_SECONDS)
        data = await response.read()  # type: ignore[no-untyped-call]
        if "json" not in response.headers.get("Content-Type", ""):  # a proxy's error, or a kind that is not installed
            raise ApiError(response.status, f"{path}: {data[:200].decode(errors='replace').strip()}")
        answer: Object = json.loads(data)
        if response.status >= 400:
            raise ApiError(response.status, answer["message"])
        return answer


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise


def _path(kind: str, namespace: str, name: str = "") -> str:
    version, plural = RESOURCES[kind]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    return "/".join(filter(None, (root, namespace and f"namespaces/{namespace}", plural, quote(name, safe=""))))


def _path_of(manifest: Object) -> str:
    return _path(manifest["kind"], manifest["metadata"]["namespace"], manifest["metadata"]["name"])
