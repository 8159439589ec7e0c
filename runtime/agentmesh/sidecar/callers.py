"""Makes one attempt at a step, in the way that its agent's kind needs, and judges the answer."""

import asyncio
import os
import random
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from msgspec import json
from msgspec.structs import replace

from agentmesh.bus import sessions
from agentmesh.bus.connection import Bus, persist
from agentmesh.bus.index import Index
from agentmesh.bus.journal import Journal
from agentmesh.calls import CallFailed
from agentmesh.protocols.extras import MissingExtra, load
from agentmesh.protocols.tracing.context import step_traceparent
from agentmesh.routing import inputs
from agentmesh.routing.events import Finished
from agentmesh.routing.ids import traceparent_of
from agentmesh.routing.judge import Circumstances, judge, judge_narration, judge_router
from agentmesh.routing.plan import Plan
from agentmesh.settings import SidecarSettings
from agentmesh.sidecar.answers import output_of
from agentmesh.sidecar.http_client import HttpClient
from agentmesh.sidecar.job import Job
from agentmesh.spec.agent import Agent, Kind
from agentmesh.spec.mesh import Mesh
from agentmesh.tasks import Refreshed
lazy from agentmesh.protocols.a2a.remote import RemoteAgents
lazy from agentmesh.sidecar.model_calls import ModelCalls

_RATES_FRESH_SECONDS = 1.0


class Callers:
    def __init__(self, bus: Bus, settings: SidecarSettings, current: Plan, journal: Journal) -> None:
        self.current = current
        """A revision pins routing, not code: what the agent is, and where, follows the current one."""
        self._store = bus.store
        self._journal = journal
        self._agent = settings.agent
        self._local_url = f"http://127.0.0.1:{settings.agent_port}/"
        self._progress = Refreshed(Index(bus).progress, _RATES_FRESH_SECONDS)
        self._clients: dict[tuple[str, str], HttpClient] = {}
        self._models: ModelCalls | None = None
        self._remotes: RemoteAgents | None = None

    async def call(self, job: Job) -> Finished:
        if job.step.narration:
            return await self._narrate(job)
        spec = self._spec(job)
        if job.plan.agent(self._agent).kind == Kind.ROUTER and not job.step.escalation:
            return await self._route(job)
        if spec.a2a:
            given = _plain(inputs.input_for(job.step, job.results))
            output = await (await self._load_remotes()).call(spec, job, given, _traceparent(job))
        elif client := self._client(spec):
            job.model_failure = None
            answer = await client.post(json.encode(_request(job)), _traceparent(job))
            if job.model_failure and answer.status >= 500:
                raise job.model_failure
            output = output_of(answer)
        else:
            output = await self.ask_model(job)
        return judge(job.plan, job.origin, job.step, output, await self._circumstances(job))

    def abandon(self, job: Job) -> None:
        """The step has ended with no answer, so a remote task that it started should end too."""
        if self._remotes and (spec := self._spec(job)).a2a:
            self._remotes.abandon(spec, job)

    async def ask_model(self, job: Job) -> dict[str, Any]:
        request, session = _plain(_request(job)), partial(self._session, job.origin.session)
        models = await self._models_for(job)
        return await models.answer(
            self._mesh(job), self._agent, request["input"], request["context"], session, job.activities
        )

    async def is_agent_up(self) -> bool:
        spec = self.current.mesh.agents.get(self._agent)
        if spec and (spec.kind in (Kind.MODEL, Kind.ROUTER) or spec.narration or spec.prompt):
            await self._load_models()
        if spec and spec.a2a:
            with suppress(CallFailed):  # Each step will say it.
                await self._load_remotes()
        client = self._client(spec) if spec else None
        return client is None or await client.is_listening()

    def close_idle(self) -> None:
        for client in self._clients.values():
            client.close_idle()

    async def close(self) -> None:
        for client in self._clients.values():
            client.close_idle(older_than_seconds=0)
        if self._models:
            await self._models.close()
        if self._remotes:
            await self._remotes.close()

    async def _narrate(self, job: Job) -> Finished:
        narration = job.step.narration
        assert narration
        candidates = [name for name in job.plan.topology.narration_targets(self._agent) if name not in narration.taken]
        given, output = _plain([inputs.input_for(job.step, job.results), job.results[narration.result.step].output])
        models = await self._models_for(job)
        said = await models.narrate(
            job.plan.mesh, self._agent, given, output, narration.taken, candidates, job.activities
        )
        return judge_narration(job.step, said.targets, said.reason, time.time())

    async def _route(self, job: Job) -> Finished:
        turn = job.step.turn
        opening = _plain(inputs.build(turn.opening if turn else job.step.input, self._agent, job.results))
        said = [(ref.agent, _plain(job.results[ref.step].handed_on)) for ref in turn.said] if turn else []
        decision = await (await self._models_for(job)).route(job.plan.mesh, self._agent, opening, said, job.activities)
        event = judge_router(
            job.plan, job.origin, job.step, decision.agent_id, decision.message, await self._circumstances(job)
        )
        return replace(event, reason=decision.reason)

    async def _circumstances(self, job: Job) -> Circumstances:
        values = inputs.values_of(job.origin, job.results)
        is_learning = job.plan.mesh.manager.routing.mode == "learning"
        rates = (await persist(self._progress.get))[1].rates if is_learning else {}
        return Circumstances(time.time(), values, rates, random.random)

    async def _session(self, session_id: str) -> dict[str, Any]:
        session = await persist(partial(sessions.read, self._store, session_id))
        return _plain(session) or {"input": None, "agents": {}}

    def _spec(self, job: Job) -> Agent:
        return self.current.mesh.agents.get(self._agent) or job.plan.mesh.agents[self._agent]

    def _mesh(self, job: Job) -> Mesh:
        now = self.current.mesh.agents.get(self._agent)
        return self.current.mesh if now and now.kind != job.plan.agent(self._agent).kind else job.plan.mesh

    def _client(self, spec: Agent) -> HttpClient | None:
        if not (spec.url or spec.a2a or spec.handler or spec.image or spec.command):
            return None
        address = spec.url or spec.a2a or self._local_url, spec.token.env if spec.url and spec.token else ""
        if address not in self._clients:
            self._clients[address] = HttpClient(address[0], os.environ.get(address[1], ""))
        return self._clients[address]

    async def _models_for(self, job: Job) -> ModelCalls:
        step_traceparent.set(_traceparent(job))
        return await self._load_models()

    async def _load_models(self) -> ModelCalls:
        if self._models is None:
            # In a thread: the import takes a second, in which progress acks must go on.
            module = await asyncio.to_thread(import_module, "agentmesh.sidecar.model_calls")
            self._models = self._models or module.ModelCalls()
        return self._models

    async def _load_remotes(self) -> RemoteAgents:
        if self._remotes is None:
            try:
                module = await load("agentmesh.protocols.a2a.remote", "a2a")
            except MissingExtra as error:
                raise CallFailed(f"a2a: {error}") from None
            self._remotes = self._remotes or module.RemoteAgents(self._journal)
        return self._remotes


def _request(job: Job) -> dict[str, Any]:
    context = inputs.context_for(job.origin, job.step, job.results, job.attempt)
    return {"input": inputs.input_for(job.step, job.results), "context": context}


def _traceparent(job: Job) -> str | None:
    return job.origin.traceparent and traceparent_of(job.origin.traceparent, job.origin.run, job.step.id)


def _plain(value: Any) -> Any:
    """With the JSON text in it read."""
    return json.decode(json.encode(value))
