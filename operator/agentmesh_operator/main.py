"""Starts the operator: its watches, its survey of all meshes, and its metrics."""

import asyncio
import logging
import os
import time
from typing import Any

import kopf
from kubernetes.aio import client
from kubernetes.aio import config as kube_config
from prometheus_client import Gauge, start_http_server

from agentmesh_operator.accounts import Accounts, load_authority, store_authority
from agentmesh_operator.cluster import Cluster
from agentmesh_operator.config import Config
from agentmesh_operator.handlers import registry_for, watch_settings
from agentmesh_operator.reconciler import Reconciler
from agentmesh_operator.scheduler import Scheduler

METRICS_PORT = 9090
HEALTH_PORT = 8081
SURVEY_RETRY_SECONDS = 3.0
STUCK_SECONDS = 600.0

CONNECTED = Gauge("agentmesh_operator_connected", "1 if the last survey reached Kubernetes and the chart's NATS.")
log = logging.getLogger(__name__)


class Survey:
    """Finds the meshes that no watch told of: those that it missed, and those deleted while the operator was down."""

    def __init__(self, cluster: Cluster, config: Config, accounts: Accounts | None, scheduler: Scheduler) -> None:
        self._cluster, self._config, self._accounts, self._scheduler = cluster, config, accounts, scheduler
        self._begun_at = time.monotonic()

    async def repeat(self) -> None:
        while True:
            self._begun_at = time.monotonic()
            try:
                await self._once()
            except Exception as error:
                log.warning("could not survey the meshes: %s", error)
                CONNECTED.set(0)
                await asyncio.sleep(SURVEY_RETRY_SECONDS)
            else:
                CONNECTED.set(1)
                await asyncio.sleep(self._config.resync_seconds)

    async def probe(self, **_: Any) -> None:
        if time.monotonic() - self._begun_at > self._config.resync_seconds + STUCK_SECONDS:
            raise kopf.PermanentError("the survey is stuck")

    async def _once(self) -> None:
        for mesh in await self._cluster.find("AgentMesh", self._config.watch_namespace):
            self._scheduler.track((mesh["metadata"]["namespace"], mesh["metadata"]["name"]))
        if self._accounts:
            await store_authority(self._cluster, self._config, self._accounts.authority)  # if it was deleted
            for namespace, name in await self._accounts.active():
                if self._config.watch_namespace in ("", namespace):
                    self._scheduler.track((namespace, name))


async def operate(config: Config) -> None:
    if os.environ.get("KUBERNETES_SERVICE_HOST"):
        kube_config.load_incluster_config()  # type: ignore[no-untyped-call]
    else:
        await kube_config.load_kube_config()  # type: ignore[no-untyped-call]
    async with client.ApiClient() as api:
        cluster = Cluster(api)
        for kind in ("AgentMesh", "Agent"):  # kopf would run on without watching a kind that is not installed yet
            await cluster.find(kind, config.watch_namespace, limit="1")
        accounts = Accounts(config, await load_authority(cluster, config)) if config.nats.keys_secret else None
        scheduler = Scheduler(lambda key: Reconciler(cluster, config, accounts, key))
        survey, registry = Survey(cluster, config, accounts, scheduler), registry_for(scheduler)
        kopf.on.probe(id="survey", registry=registry)(survey.probe)
        surveying = asyncio.create_task(survey.repeat())
        try:
            await kopf.operator(
                registry=registry,
                settings=watch_settings(),
                standalone=True,
                clusterwide=not config.watch_namespace,
                namespaces=[config.watch_namespace] if config.watch_namespace else [],
                liveness_endpoint=f"http://0.0.0.0:{HEALTH_PORT}/healthz",
            )
        finally:
            surveying.cancel()
            await scheduler.stop()


def main() -> None:
    kopf.configure(log_format=kopf.LogFormat.JSON)
    for chatty in ("kopf", "aiohttp.access"):  # they would log every watched event and every probe
        logging.getLogger(chatty).setLevel(logging.WARNING)
    start_http_server(METRICS_PORT)
    asyncio.run(operate(Config.from_env()))
