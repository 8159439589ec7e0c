"""One NATS account for each mesh, on the chart's own servers. They take a new account at once, with no reload."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import nats
from nats.aio.client import Client, RawCredentials

from agentmesh_operator.cluster import Cluster
from agentmesh_operator.config import Config
from agentmesh_operator.keys import SYSTEM_ACCOUNT, Authority, Claims, account_claims, read_token
from agentmesh_operator.objects import MANAGED_BY_LABEL, MANAGER, decode, encode

TIMEOUT_SECONDS = 5
_RETIRED = ["retired"]

MeshKey = tuple[str, str]
"""A mesh's namespace and name."""


class AccountsUnavailable(Exception):
    """The servers could not be asked, or refused."""


class Accounts:
    def __init__(self, config: Config, authority: Authority) -> None:
        self._nats, self.authority = config.nats, authority

    def credentials(self, mesh: MeshKey) -> str:
        return self.authority.credentials("/".join(mesh))

    async def open(self, mesh: MeshKey) -> None:
        await self._put(mesh, self._claims())

    async def mark_retired(self, mesh: MeshKey) -> None:
        await self._put(mesh, self._claims() | {"tags": _RETIRED})

    async def is_active(self, mesh: MeshKey) -> bool:
        async with self._connection() as system:
            return _is_active(await self._find(system, mesh))

    async def active(self) -> list[MeshKey]:
        """Meshes that were not retired. With this, one that was deleted while the operator was down is found."""
        async with self._connection() as system:
            found = [await _lookup(system, account) for account in await _list(system)]
        return [tuple(claims["name"].split("/")) for claims in found if _is_active(claims)]

    def _claims(self) -> Claims:
        return account_claims(self._nats.quota_bytes * self._nats.replicas)  # NATS counts every copy

    async def _find(self, system: Client, mesh: MeshKey) -> Claims:
        account = self.authority.key("A", "/".join(mesh)).public
        # NATS 2.9 leaves a lookup of an unknown account unanswered.
        return await _lookup(system, account) if account in await _list(system) else {}

    async def _put(self, mesh: MeshKey, claims: Claims) -> None:
        async with self._connection() as system:
            present = await self._find(system, mesh)
            if present.get("nats") != claims:
                # Where servers disagree about an account, the later issue wins.
                issued_at = max(int(time.time()), present.get("iat", 0) + 1)
                token = self.authority.account_token("/".join(mesh), claims, issued_at)
                if refusal := json.loads(await _ask(system, "$SYS.REQ.CLAIMS.UPDATE", token)).get("error"):
                    raise AccountsUnavailable(refusal["description"])

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Client]:
        credentials = RawCredentials(self.authority.credentials(SYSTEM_ACCOUNT))
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                system = await nats.connect(
                    self._nats.url.split(","), user_credentials=credentials, allow_reconnect=False, error_cb=_ignore
                )
            try:
                yield system
            finally:
                await system.close()
        except (nats.errors.Error, OSError) as error:
            raise AccountsUnavailable(f"{self._nats.url}: {str(error) or 'no answer'}") from error


async def load_authority(cluster: Cluster, config: Config) -> Authority:
    """Made here and not by the chart, so that rendering it twice gives no new keys and uninstalling keeps them."""
    if found := await cluster.get("Secret", config.namespace, config.nats.keys_secret):
        return Authority(bytes.fromhex(decode(found)["root"]))
    authority = Authority(secrets.token_bytes(32))
    await store_authority(cluster, config, authority)
    return authority


async def store_authority(cluster: Cluster, config: Config, authority: Authority) -> None:
    if await cluster.get("Secret", config.namespace, config.nats.keys_secret):
        return
    metadata = {"name": config.nats.keys_secret, "namespace": config.namespace, "labels": {MANAGED_BY_LABEL: MANAGER}}
    data = {"root": authority.root.hex(), "auth.conf": authority.server_config(), "routes": authority.route_password()}
    await cluster.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": True, "data": encode(data)}
    )


async def _ask(system: Client, subject: str, body: str = "") -> str:
    return (await system.request(subject, body.encode(), timeout=TIMEOUT_SECONDS)).data.decode()


async def _list(system: Client) -> list[str]:
    return list(json.loads(await _ask(system, "$SYS.REQ.CLAIMS.LIST"))["data"])


async def _lookup(system: Client, account: str) -> Claims:
    token = await _ask(system, f"$SYS.REQ.ACCOUNT.{account}.CLAIMS.LOOKUP")
    return read_token(token) if token else {}


def _is_active(claims: Claims) -> bool:
    return "/" in claims.get("name", "") and claims["nats"].get("tags") != _RETIRED


async def _ignore(error: Exception) -> None:
    """The failed call raises too. By default the client would also log a traceback."""
