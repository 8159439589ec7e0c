"""Reads and writes one mesh's objects, for one pass. It writes only what differs, and only what is ours."""

import logging
from http import HTTPStatus

from agentmesh.spec.resources import Object
from agentmesh_operator.cluster import ApiError, Cluster
from agentmesh_operator.inputs import inputs_of, stamped
from agentmesh_operator.objects import Ref, is_current, is_ours, labels_for, ref, selector_text
from agentmesh_operator.status import Health, Held

RETRY_SECONDS = 10.0
"""For obstacles whose removal no watch reports."""

log = logging.getLogger(__name__)


class Children:
    def __init__(self, cluster: Cluster, namespace: str, mesh: str, watched: set[Ref]) -> None:
        """Each object that is asked for is added to `watched`, so that a change to it wakes the mesh."""
        self._cluster, self._namespace, self._mesh, self._watched = cluster, namespace, mesh, watched
        self._absent: set[Ref] = set()
        self.live: dict[Ref, Object] = {}

    async def list_ours(self, *kinds: str) -> list[Object]:
        selector = selector_text(labels_for(self._mesh))
        found = [o for kind in kinds for o in await self._cluster.find(kind, self._namespace, labelSelector=selector)]
        self.live |= {ref(each): each for each in found}
        return [each for each in found if is_ours(each, self._mesh)]

    async def read(self, kind: str, name: str) -> Object | None:
        self._watched.add(key := (kind, name))
        if key not in self.live and key not in self._absent:
            if found := await self._cluster.get(kind, self._namespace, name):
                self.live[key] = found
            else:
                self._absent.add(key)
        return self.live.get(key)

    async def rehearse(self, manifests: list[Object]) -> None:
        """Raises Held unless all of them can be applied, so that no change stops half-way."""
        for manifest in manifests:
            await self.apply(manifest, dry_run=True)

    async def apply(self, manifest: Object, *, dry_run: bool = False) -> None:
        kind, name = ref(manifest)
        live = await self.read(kind, name)
        if live and not is_ours(live, self._mesh):
            message = f'{kind} "{name}" exists and is not this mesh\'s; rename or delete one of them'
            raise Held(Health("Stalled", "NameTaken", message), RETRY_SECONDS)
        wanted = await self._with_inputs(manifest)
        if not live or not is_current(live, wanted):
            applied = await self._send(wanted, dry_run)
            if not dry_run:
                self.live[kind, name] = applied
                log.info("applied %s %s/%s", kind, self._namespace, name)

    async def delete(self, live: Object) -> None:
        await self._cluster.delete(live)
        log.info("deleted %s %s/%s", live["kind"], self._namespace, live["metadata"]["name"])

    async def _with_inputs(self, manifest: Object) -> Object:
        for needed in inputs_of(manifest):
            await self.read(*needed.source)
            if lack := needed.lack(self.live):
                raise Held(Health("Reconciling", "MissingInput", f"{' '.join(ref(manifest))} waits: {lack}"))
        return stamped(manifest, self.live)

    async def _send(self, manifest: Object, dry_run: bool) -> Object:
        try:
            return await self._cluster.apply(manifest, dry_run=dry_run)
        except ApiError as error:
            if not _is_refusal(error):
                raise
            raise Held(Health("Stalled", "Refused", f"{' '.join(ref(manifest))}: {error}"), RETRY_SECONDS) from None


def _is_refusal(error: ApiError) -> bool:
    """Server-side apply answers 500 to an unknown field or a value of the wrong type."""
    refusals = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
    return error.status in refusals or "failed to create typed patch object" in str(error)
