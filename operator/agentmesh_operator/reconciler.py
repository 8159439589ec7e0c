"""Keeps one mesh as it was declared: observe, plan, apply, report.

Every pass reads from the API server and not from a cache, so a watch that misses an event delays a change until
the next resync and can do no worse. No object has a finalizer, so none can be left Terminating.
"""

import logging
import math
import time
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum

from agentmesh.bus.revisions import revision_id
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.resources import Object
from agentmesh_operator import changes, plan
from agentmesh_operator.accounts import Accounts, MeshKey
from agentmesh_operator.broker import Broker, outside_access
from agentmesh_operator.children import Children
from agentmesh_operator.cluster import ApiError, Cluster
from agentmesh_operator.config import Config
from agentmesh_operator.gateway import gateway_name
from agentmesh_operator.objects import AGENT_LABEL, Ref, decode, is_ours, labels_for, ref
from agentmesh_operator.plan import Declared
from agentmesh_operator.pods import Site
from agentmesh_operator.report import Report, report, report_without_mesh
from agentmesh_operator.status import Health, Held, event_for

PRUNE_SECONDS = 5.0
"""How often the operator asks whether a removed agent is still needed."""

log = logging.getLogger(__name__)


class Result(StrEnum):
    SUCCESS = "success"
    WAITING = "waiting"
    STALLED = "stalled"
    ERROR = "error"


class Reconciler:
    def __init__(self, cluster: Cluster, config: Config, accounts: Accounts | None, key: MeshKey) -> None:
        self._cluster, self._config, self._accounts, self._key = cluster, config, accounts, key
        self._namespace, self._name = key
        self.watched: set[Ref] = set()
        """The objects whose changes call for a pass."""
        self._broker = (
            self._broker_with({"url": config.nats.url, "nats.creds": accounts.credentials(key)}) if accounts else None
        )
        self._fingerprint, self._changed_at = "", 0.0
        self._published, self._published_at = "", -math.inf
        self._prune_at = 0.0

    async def reconcile(self) -> tuple[Result, float | None]:
        """The result, and the seconds until the next pass. Once the mesh is gone there is none."""
        children = Children(self._cluster, self._namespace, self._name, self.watched)
        owner = await self._cluster.get("AgentMesh", self._namespace, self._name)
        agents = await self._agents()
        if not owner or "deletionTimestamp" in owner["metadata"]:
            return await self._retire(agents)
        names = {agent["spec"]["handlerConfigMap"] for agent in agents if "handlerConfigMap" in agent["spec"]}
        declared = Declared(owner, agents, {name: await children.read("ConfigMap", name) for name in sorted(names)})
        if (unsettled := changes.SETTLE_SECONDS - self._still_seconds(declared)) > 0:
            return Result.WAITING, unsettled
        outcome, retry_seconds = await self._converge(declared, children)
        await self._write(report(declared, outcome, children.live, _now()))
        return _result(outcome), min(retry_seconds, self._config.resync_seconds)

    async def _agents(self) -> list[Object]:
        found = await self._cluster.find("Agent", self._namespace, fieldSelector=f"spec.mesh={self._name}")
        self.watched.update(map(ref, found))
        return [agent for agent in found if "deletionTimestamp" not in agent["metadata"]]

    def _still_seconds(self, declared: Declared) -> float:
        if (fingerprint := changes.fingerprint(declared.objects)) != self._fingerprint:
            self._fingerprint, self._changed_at = fingerprint, time.monotonic()
        return time.monotonic() - self._changed_at

    async def _converge(self, declared: Declared, children: Children) -> tuple[Mesh | Held, float]:
        existing = await children.list_ours("Deployment", "NetworkPolicy")
        try:
            broker = await self._ensure_secrets(declared, children)
            self._await_whole_change(declared)
            mesh = plan.valid_mesh(declared)
            manifests = plan.manifests_for(Site(declared.owner, mesh, self._config, broker.access), declared)
            wanted = [plan.record(declared, manifests), *plan.with_replicas(manifests, declared)]
            await children.rehearse(wanted)
            await self._publish(broker, mesh)
            for manifest in wanted:
                await children.apply(manifest)
        except Held as held:
            await self._repair(declared, children)
            return held, held.retry_seconds
        kept = set(map(ref, wanted))
        return mesh, await self._prune(broker, children, [each for each in existing if ref(each) not in kept])

    async def _ensure_secrets(self, declared: Declared, children: Children) -> Broker:
        broker = self._broker if self._accounts and self._broker else await self._outside_broker(children)
        self._broker = broker
        await children.apply(plan.nats_secret(declared, broker.access))
        tokens = await children.read("Secret", gateway_name(self._name))
        if not tokens or is_ours(tokens, self._name):  # users may bring their own
            await children.apply(plan.token_secret(declared, tokens))
        return broker

    async def _outside_broker(self, children: Children) -> Broker:
        url, name = self._config.nats.url, self._config.nats.external_secret
        if not name:
            return self._broker_with(outside_access(url, {}))
        secret = await children.read("Secret", name) or await self._cluster.get("Secret", self._config.namespace, name)
        if not secret:
            message = f'Secret "{name}" is neither in this namespace nor in {self._config.namespace}'
            raise Held(Health("Reconciling", "MissingInput", message))
        return self._broker_with(outside_access(url, decode(secret)))

    def _broker_with(self, access: dict[str, str]) -> Broker:
        return Broker(self._config.nats, self._accounts, self._key, access)

    def _await_whole_change(self, declared: Declared) -> None:
        live = declared.owner.get("status", {}).get("changes", {})
        arriving = changes.unfinished(changes.count_stamps(declared.objects), live)
        if arriving and (left := self._config.change_timeout_seconds - self._still_seconds(declared)) > 0:
            message = f"{arriving}; waiting up to {self._config.change_timeout_seconds:g} s for the rest"
            raise Held(Health("Reconciling", "ChangeIncomplete", message), left)

    async def _publish(self, broker: Broker, mesh: Mesh) -> None:
        """Also at each resync, which brings back streams that were lost."""
        revision = revision_id(mesh)
        if revision != self._published or time.monotonic() - self._published_at >= self._config.resync_seconds:
            self._published = ""  # a call that fails may still have taken effect
            await broker.go_live(mesh)
            self._published, self._published_at = revision, time.monotonic()

    async def _repair(self, declared: Declared, children: Children) -> None:
        """While a change is held, what last went live is still repaired, scaled and given new Secrets."""
        manifests = plan.recorded(declared, await children.read("Secret", plan.record_name(self._name)))
        for manifest in plan.with_replicas(manifests, declared):
            with suppress(Held):
                await children.apply(manifest)

    async def _prune(self, broker: Broker, children: Children, unwanted: list[Object]) -> float:
        """A removed agent stays while an open run may need it. Returns the seconds until the next look."""
        if not unwanted:
            return math.inf
        if time.monotonic() >= self._prune_at:
            self._prune_at = time.monotonic() + PRUNE_SECONDS
            with suppress(Held):
                needed = {labels_for(self._name, agent=name)[AGENT_LABEL] for name in await broker.agents_in_use()}
                for each in unwanted:
                    if each["metadata"]["labels"].get(AGENT_LABEL) not in needed:
                        await children.delete(each)
        return self._prune_at - time.monotonic()

    async def _retire(self, agents: list[Object]) -> tuple[Result, float | None]:
        self._published = ""
        await self._write(report_without_mesh(self._name, agents, _now()))
        try:
            if self._broker:
                await self._broker.retire()
        except Held as held:
            return Result.WAITING, held.retry_seconds
        return Result.SUCCESS, self._config.resync_seconds if agents else None

    async def _write(self, statuses: Report) -> None:
        for target, status in statuses:
            if status != target.get("status"):
                await self._cluster.set_status(target, status)
                if event := event_for(target, status, _now()):
                    log.info("%s %s/%s: %s", target["kind"], self._namespace, ref(target)[1], event["message"])
                    with suppress(ApiError):  # a namespace that is being deleted takes no Events
                        await self._cluster.create(event)


def _result(outcome: Mesh | Held) -> Result:
    if isinstance(outcome, Mesh):
        return Result.SUCCESS
    return Result.STALLED if outcome.health.state == "Stalled" else Result.WAITING


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
