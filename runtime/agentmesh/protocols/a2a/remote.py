"""A step at a remote A2A agent: one task, which is started, recorded in the run's log, and read until it ends.

A server may make a new task of a repeated message, so once the task's id is recorded, the message is not sent again.
"""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from a2a import types
from a2a.utils.constants import TERMINAL_TASK_STATES
from msgspec.structs import replace

from agentmesh.bus.errors import BusError
from agentmesh.bus.journal import Base, Journal
from agentmesh.calls import AgentUnavailable, CallFailed
from agentmesh.llm.secrets import Secret
from agentmesh.protocols.a2a.connection import Connection, TaskLost
from agentmesh.protocols.a2a.outputs import is_working, output_of, parts_of
from agentmesh.routing.events import Saved
from agentmesh.routing.inputs import idempotency_key
from agentmesh.sidecar.job import Job
from agentmesh.spec.agent import Agent
from agentmesh.tasks import Tasks

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 2.0
_START_GRACE_SECONDS, _CANCEL_SECONDS, _CLOSE_SECONDS = 0.5, 10.0, 1.0
_MAX_ID_CHARS = 1024
log = logging.getLogger(__name__)


class RemoteAgents:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._connections: dict[tuple[str, Secret], Connection] = {}
        self._cancels = Tasks()

    async def call(self, spec: Agent, job: Job, given: Any, traceparent: str | None) -> dict[str, Any]:
        remote = self._connection(spec)
        if job.step.memo:
            task = await self._read(remote, job)
        else:
            answer = await _unbroken(asyncio.create_task(self._start(remote, job, given, traceparent)))
            if answer.HasField("message"):
                return output_of(answer.message.parts, spec.yields)
            task = answer.task
        pause = _FIRST_POLL_SECONDS
        while is_working(task):
            await asyncio.sleep(pause)
            task, pause = await self._read(remote, job), min(1.5 * pause, _LONGEST_POLL_SECONDS)
        return output_of(parts_of(task, remote.token), spec.yields)

    def abandon(self, spec: Agent, job: Job) -> None:
        self._cancels.start(self._cancel(spec, job))

    async def close(self) -> None:
        await self._cancels.finish(_CLOSE_SECONDS)
        for connection in self._connections.values():
            await connection.close()

    async def _start(self, remote: Connection, job: Job, given: Any, traceparent: str | None) -> types.StreamResponse:
        # Not the idempotency key: a manager's retry shares that, and would get the failed task back.
        message = types.Message(
            message_id=f"{job.origin.run}-{job.step.id}",
            context_id=job.origin.session_id,
            role=types.Role.ROLE_USER,
            metadata={"agentmesh.dev/idempotency-key": idempotency_key(job.origin, job.step)},
        )
        answer = await remote.send(message, given, traceparent)
        task = answer.task
        if answer.HasField("task") and task.status.state not in TERMINAL_TASK_STATES:
            if not 0 < len(task.id) <= _MAX_ID_CHARS:
                raise CallFailed(f"its task needs an id of 1 to {_MAX_ID_CHARS} characters")
            await self._save(job, task.id)
        return answer

    async def _save(self, job: Job, task: str) -> None:
        job.step = replace(job.step, memo=task)
        position = await self._journal.submit(job.origin.run, Saved(job.step.id, task, at=time.time()), job.base)
        if position and job.step.id in position.state.active:
            job.base = Base(position)

    async def _read(self, remote: Connection, job: Job) -> types.Task:
        """The task outlives its server's troubles, so these are waited out, within the step's timeout."""
        while True:
            try:
                return await remote.get(job.step.memo)
            except TaskLost:
                await self._save(job, "")
                raise
            except (CallFailed, AgentUnavailable) as error:
                if isinstance(error, CallFailed) and not error.retryable:
                    raise
            await asyncio.sleep(_LONGEST_POLL_SECONDS / 4)

    async def _cancel(self, spec: Agent, job: Job) -> None:
        try:
            async with asyncio.timeout(_CANCEL_SECONDS):
                if task := job.step.memo or await self._saved_task(job):
                    await self._connection(spec).cancel(task)
        except (CallFailed, AgentUnavailable, BusError, TimeoutError) as error:
            log.debug("a remote task was not canceled, and may have ended: %s", error)

    async def _saved_task(self, job: Job) -> str:
        """For a step that ended while no sidecar had it."""
        records = await self._journal.log.read(job.origin.run, job.envelope.seq)
        events = [entry.event for _, record in records for entry in record.entries]
        return next((e.memo for e in reversed(events) if isinstance(e, Saved) and e.step == job.step.id), "")

    def _connection(self, spec: Agent) -> Connection:
        assert spec.a2a
        token = Secret.required(spec.token, "token", spec.a2a)
        if (spec.a2a, token) not in self._connections:
            self._connections[spec.a2a, token] = Connection(spec.a2a, token)
        return self._connections[spec.a2a, token]


async def _unbroken(start: asyncio.Task[types.StreamResponse]) -> types.StreamResponse:
    """An interruption waits a little for the task's id: without it, the task can be neither resumed nor canceled."""
    try:
        return await asyncio.shield(start)
    except asyncio.CancelledError:
        with suppress(CallFailed, AgentUnavailable, TimeoutError):
            await asyncio.wait_for(start, _START_GRACE_SECONDS)
        raise
