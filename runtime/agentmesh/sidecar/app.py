"""A sidecar's life: it takes work while its agent is up and nobody has asked it to drain."""

import asyncio
import logging
import time

from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount
from starlette.types import ASGIApp

from agentmesh.bus.lanes import Lanes
from agentmesh.bus.queue import Queue
from agentmesh.process import Stop
from agentmesh.routing.plan import Plan
from agentmesh.service.delivery import Delivery
from agentmesh.service.endpoints import health_endpoints, session_endpoint
from agentmesh.service.http import Endpoint, application
from agentmesh.service.lifecycle import with_mesh
from agentmesh.service.runs import Runs
from agentmesh.service.serving import serving
from agentmesh.settings import SidecarSettings
from agentmesh.sidecar.attempts import Attempts
from agentmesh.sidecar.callers import Callers
from agentmesh.sidecar.local_api import LocalApi
from agentmesh.sidecar.slots import Slots
from agentmesh.sidecar.worker import Worker
from agentmesh.spec.agent import Agent
from agentmesh.tasks import every, first_of

_AGENT_DOWN_SECONDS = 3.0
"""After this long without its agent, a replica leaves the work to the others."""
log = logging.getLogger(__name__)


class Sidecar:
    def __init__(self, settings: SidecarSettings, runs: Runs, current: Plan, stop: Stop) -> None:
        self._settings, self._runs, self._stop = settings, runs, stop
        self._metrics = runs.metrics
        self._slots = Slots(Agent().concurrency)
        self._callers = Callers(runs.bus, settings, current, runs.journal)
        self._attempts = Attempts(runs.bus, runs.journal, self._callers, self._slots, lambda: self._is_taking_work)
        self._worker = Worker(settings.agent, runs, self._attempts, self._metrics)
        self._is_taking_work = False
        self._drain_asked, self._idle = asyncio.Event(), asyncio.Event()
        self._idle.set()
        agent = settings.agent
        self._metrics.gauge("calls_in_progress", "Calls that the agent is working on.", "agent")(agent).set_function(
            lambda: len(self._slots.taken)
        )
        self._metrics.gauge("agent_up", "1 while this replica takes work.", "agent")(agent).set_function(
            lambda: self._is_taking_work
        )

    async def run(self) -> None:
        settings = self._settings
        await self._worker.open()
        await self._follow_revision()
        async with (
            serving(self._local_api(), "127.0.0.1", settings.api_port),
            serving(self._probes(), settings.host, settings.port),
        ):
            await first_of(
                self._work_until_stopped(),
                every(1.0, self._follow_revision),
                every(0, self._end_drain_with_agent),
                self._hurry_when_asked(),
            )
        await self._callers.close()

    async def _work_until_stopped(self) -> None:
        while not self._stop.asked.is_set():
            await first_of(self._until_fit_to_work(), self._stop.asked.wait())
            if not self._stop.asked.is_set():
                await self._take_work()

    async def _until_fit_to_work(self) -> None:
        await self._until_agent(up=True)
        while self._drain_asked.is_set():
            await asyncio.sleep(0.2)
            await self._until_agent(up=True)

    async def _end_drain_with_agent(self) -> None:
        """A drain comes before the agent's container is stopped. Unless the pod is too, the agent will be back."""
        await self._drain_asked.wait()
        await self._until_agent(up=False)
        self._drain_asked.clear()

    async def _take_work(self) -> None:
        bus, agent, slots = self._runs.bus, self._settings.agent, self._slots
        queue = Queue(bus, agent, self._worker.handle, lambda: slots.limit + slots.lent)
        lanes = Lanes(bus, agent, self._worker.handle)
        self._is_taking_work, self._attempts.unavailable_since, self._worker.ask_for_work = True, None, queue.pull
        self._idle.clear()
        await queue.open()
        await lanes.open()
        try:
            await first_of(self._stop.asked.wait(), self._drain_asked.wait(), self._until_agent_is_lost())
        finally:
            self._is_taking_work = False
            await asyncio.gather(queue.close(), lanes.finish())
            # Only now: the gateway gives up on the steps of an agent whose group has no members.
            await lanes.close()
            self._idle.set()

    async def _until_agent(self, *, up: bool) -> None:
        pause = 0.02
        while await self._callers.is_agent_up() != up:
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, 0.5)

    async def _until_agent_is_lost(self) -> None:
        while True:
            await asyncio.sleep(1)
            since = self._attempts.unavailable_since
            if since and await self._callers.is_agent_up():
                self._attempts.unavailable_since = None
            elif since and time.monotonic() - since > _AGENT_DOWN_SECONDS:
                log.warning("the agent refuses connections: its work waits, or goes to another replica")
                return

    async def _hurry_when_asked(self) -> None:
        await self._stop.hurry.wait()
        await asyncio.sleep(0.5)
        self._worker.give_back_all()
        await asyncio.sleep(2)

    async def _follow_revision(self) -> None:
        self._callers.close_idle()
        plan = self._callers.current = await self._runs.revisions.current.get()
        if spec := plan.mesh.agents.get(self._settings.agent):
            self._slots.resize(spec.concurrency)

    async def _drain(self) -> Response:
        self._drain_asked.set()
        await self._idle.wait()
        return PlainTextResponse("drained\n")

    def _why_unready(self) -> str:
        if not self._runs.bus.is_connected:
            return "not connected to NATS"
        return "" if self._is_taking_work else "draining, or waiting for the agent to accept connections"

    def _local_api(self) -> ASGIApp:
        delivery = Delivery(self._runs)
        endpoints = LocalApi(self._settings.agent, self._worker, self._callers, delivery).endpoints()
        api = application([*endpoints, session_endpoint(self._runs.bus.store), Endpoint("GET", "/drain", self._drain)])
        return application([], [Mount(f"/{self._settings.api_token}", api)]) if self._settings.api_token else api

    def _probes(self) -> ASGIApp:
        token = self._settings.api_token
        drain = [Endpoint("GET", f"/drain/{token}", self._drain)] if token else []
        return application([*health_endpoints(self._metrics.registry, self._why_unready), *drain])


async def run_sidecar(settings: SidecarSettings, stop: Stop) -> None:
    await with_mesh(settings, stop, lambda runs, current: Sidecar(settings, runs, current, stop).run())
