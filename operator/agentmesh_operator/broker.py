"""What the operator does in NATS: a mesh's credentials, streams and revisions."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from agentmesh.bus import admin
from agentmesh.bus.connection import Bus
from agentmesh.bus.errors import BusError, BusUnavailable, NotProvisioned
from agentmesh.bus.revisions import Revisions
from agentmesh.spec.mesh import Mesh
from agentmesh_operator.accounts import Accounts, AccountsUnavailable, MeshKey
from agentmesh_operator.config import Nats
from agentmesh_operator.pods import NATS_FILES, bus_settings
from agentmesh_operator.status import Health, Held

CONNECT_SECONDS = 5
WORK_SECONDS = 120
RETRY_SECONDS = 2.0


def outside_access(url: str, secret: Mapping[str, str]) -> dict[str, str]:
    """The contents of a mesh's NATS Secret, from the user's own."""
    login = ":".join(quote(secret[key], safe="") for key in ("username", "password") if key in secret)
    urls = [each.replace("://", f"://{login}@", 1) if login else each for each in url.split(",")]
    return {"url": ",".join(urls)} | {key: secret[key] for key in NATS_FILES.values() if key in secret}


class Broker:
    """Each method raises Held when NATS cannot do it."""

    def __init__(self, settings: Nats, accounts: Accounts | None, key: MeshKey, access: Mapping[str, str]) -> None:
        self._settings, self._accounts, self._key, self.access = settings, accounts, key, access

    async def go_live(self, mesh: Mesh) -> None:
        async with _held_on_failure():
            if self._accounts:
                await self._accounts.open(self._key)
            async with self._bus() as bus:
                await admin.provision(bus, mesh, replicas=self._settings.replicas)
                await Revisions(bus).publish(mesh)

    async def agents_in_use(self) -> set[str]:
        async with _held_on_failure(), self._bus() as bus:
            return await admin.agents_in_use(bus)

    async def retire(self) -> None:
        """Lets a deleted mesh's data age out. The account stays, for the day that the mesh is applied again."""
        async with _held_on_failure():
            if self._accounts and not await self._accounts.is_active(self._key):
                return
            async with self._bus() as bus:
                with suppress(NotProvisioned):
                    await admin.retire(bus, (await Revisions(bus).load_current()).mesh.retention)
            if self._accounts:
                await self._accounts.mark_retired(self._key)

    @asynccontextmanager
    async def _bus(self) -> AsyncIterator[Bus]:
        with TemporaryDirectory() as folder:
            for name in self.access.keys() & NATS_FILES.values():
                Path(folder, name).write_text(self.access[name], encoding="utf-8")
            bus = await Bus.connect(bus_settings(*self._key, self.access, folder), CONNECT_SECONDS)
            try:
                yield bus
            finally:
                await bus.close()


@asynccontextmanager
async def _held_on_failure() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(WORK_SECONDS):
            yield
    except (BusUnavailable, AccountsUnavailable, OSError) as error:
        health = Health("Reconciling", "NatsUnavailable", f"NATS: {str(error) or 'no answer'}")
        raise Held(health, RETRY_SECONDS) from error
    except BusError as error:
        raise Held(Health("Stalled", "Refused", f"NATS: {error}")) from error
