"""A mesh's revisions. Each is stored under its hash, and one row says which is current."""

import time
import zlib
from contextlib import suppress
from hashlib import blake2b

from agentmesh.bus.connection import Bus
from agentmesh.bus.errors import BusError, Conflict, NotFound, NotProvisioned
from agentmesh.bus.formats import Versioned, decode, encode
from agentmesh.bus.streams import Stream
from agentmesh.routing.plan import Plan
from agentmesh.spec.mesh import Mesh
from agentmesh.tasks import Refreshed

MAX_REVISION_BYTES = 640 * 1024
_FRESH_SECONDS = 0.5
_CACHED = 16
_RECENT = 32


class Current(Versioned):
    id: str
    retired: dict[str, float] = {}
    """The last few before it, each with the time when it was replaced."""


class _Revision(Versioned):
    compressed_mesh: bytes


def revision_id(mesh: Mesh) -> str:
    return blake2b(mesh.revision_json(), digest_size=6).hexdigest()


class Revisions:
    def __init__(self, bus: Bus) -> None:
        self._store = bus.store
        self._plans: dict[str, Plan] = {}
        self.current = Refreshed(self.load_current, _FRESH_SECONDS)
        """The plan that new runs get."""

    async def publish(self, mesh: Mesh) -> str:
        new, compressed = revision_id(mesh), zlib.compress(mesh.revision_json())
        if len(compressed) > MAX_REVISION_BYTES:
            raise BusError(
                f"the mesh takes {len(compressed)} bytes compressed, over the limit of {MAX_REVISION_BYTES}; "
                "shorten its prompts, or split it"
            )
        old = await self.pointer()
        if old is None or old.id != new:
            with suppress(Conflict):
                await self._store.put(Stream.META, f"revision.{new}", encode(_Revision(compressed)), after=0)
            retired = [*old.retired.items(), (old.id, time.time())][-_RECENT:] if old else []
            await self._store.put(Stream.META, "current", encode(Current(new, dict(retired))))
        return new

    async def pointer(self) -> Current | None:
        stored = await self._store.last(Stream.META, "current")
        return decode(stored.data, Current) if stored else None

    async def current_id(self) -> str | None:
        pointer = await self.pointer()
        return pointer.id if pointer else None

    async def load_current(self) -> Plan:
        if revision := await self.current_id():
            return await self.get(revision)
        raise NotProvisioned("the mesh has no revision yet")

    async def get(self, revision: str) -> Plan:
        if plan := self._plans.get(revision):
            return plan
        stored = await self._store.last(Stream.META, f"revision.{revision}") if revision.isalnum() else None
        if stored is None:
            raise NotFound(f"no revision {revision[:20]!r}")
        mesh = Mesh.model_validate_json(zlib.decompress(decode(stored.data, _Revision).compressed_mesh))
        if len(self._plans) >= _CACHED:
            del self._plans[next(iter(self._plans))]
        return self._plans.setdefault(revision, Plan(mesh, revision))
