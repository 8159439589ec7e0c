"""Sees one envelope through: from the queue, by way of `attempts`, to the `journal`."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from agentmesh.bus.broadcasts import listen
from agentmesh.bus.connection import persist
from agentmesh.bus.envelopes import open_envelope
from agentmesh.bus.errors import BusError, NewerFormat, Unreadable
from agentmesh.bus.journal import base_of
from agentmesh.bus.queue import Taken
from agentmesh.calls import Outcome
from agentmesh.routing.events import Canceled, Failed, Finished
from agentmesh.routing.inputs import idempotency_key
from agentmesh.service.metrics import Metrics
from agentmesh.service.runs import Runs
from agentmesh.sidecar.attempts import AlreadyEnded, Attempts, GivenBack
from agentmesh.sidecar.job import Job
from agentmesh.tasks import Tasks

_REMEMBERED_CANCELS = 10_000
_UPGRADE_WAIT_SECONDS = 10.0
log = logging.getLogger(__name__)


class Worker:
    def __init__(self, agent: str, runs: Runs, attempts: Attempts, metrics: Metrics) -> None:
        self.jobs: dict[tuple[str, int], Job] = {}
        self.ask_for_work: Callable[[], Awaitable[None]] = partial(asyncio.sleep, 0)
        """To be called when a slot has come free other than by a step's end."""
        self._agent = agent
        self._runs = runs
        self._journal = runs.journal
        self._attempts = attempts
        self._canceled: OrderedDict[str, None] = OrderedDict()
        self._is_hurrying = False
        self._junk = metrics.counter("junk_messages", "Messages on a queue that were no steps of ours.", "agent")(agent)
        self._tasks = Tasks()

    async def open(self) -> None:
        bus = self._runs.bus
        await listen(bus, "abort", self._abort)
        bus.on_reconnect.append(lambda: self._tasks.start(self._catch_up_on_cancels()))
        self._attempts.listening_since = time.time()

    def give_back_all(self) -> None:
        self._is_hurrying = True
        for job in self.jobs.values():
            job.interrupt()

    def job_with_key(self, key: str) -> Job | None:
        run, _, step = key.rpartition("-")
        found = self.jobs.get((run, int(step))) if step.isdecimal() and len(step) < 10 else None
        return found or next((job for job in self.jobs.values() if idempotency_key(job.origin, job.step) == key), None)

    async def handle(self, taken: Taken) -> float | None:
        try:
            job = await self._job_for(taken)
        except NewerFormat:
            return _UPGRADE_WAIT_SECONDS
        except Unreadable as error:
            log.warning("dropped a message from the queue: %s", error)
            self._junk.inc()
            return None
        name = job.origin.run, job.step.id
        while twin := self.jobs.get(name):
            twin.done = twin.done or asyncio.Event()
            await twin.done.wait()
            job.known_open_at = 0
        self.jobs[name] = job
        try:
            await self._see_through(job)
        except GivenBack:
            return await self._give_back(job)
        finally:
            del self.jobs[name]
            if job.done:
                job.done.set()
        return None

    async def _job_for(self, taken: Taken) -> Job:
        envelope, plan = await open_envelope(self._runs.revisions, taken.data, self._agent)
        origin, step = envelope.state.origin, envelope.state.active[envelope.step]
        was_taken = taken.deliveries > 1
        is_doubtful = was_taken or taken.may_be_done or envelope.again or origin.run in self._canceled
        return Job(
            envelope, plan, origin, step, base_of(envelope), 0 if is_doubtful else step.at, was_taken, taken.claim
        )

    async def _give_back(self, job: Job) -> float | None:
        """A message that comes again looks like a crash. So one that was never begun is queued anew, if it can be."""
        if not (job.attempts or job.must_record_resumption or job.step.resumed) and job.step.key is None:
            with suppress(BusError):
                await self._journal.effects.requeue(job.envelope)
                return None
        return 0

    async def _see_through(self, job: Job) -> None:
        event = await self._outcome(job)
        if not isinstance(event, Finished):
            self._attempts.abandon(job)
        if job.children:
            await self._cancel_children(job)
        if event is None:
            await self._journal.repair(job.origin.run, job.step.id, job.envelope.seq)
            return
        if isinstance(event, Failed):
            log.warning(
                "a step failed", extra={"run_id": job.origin.run, "step": job.step.id, "outcome": event.outcome}
            )
        await self._journal.end_step(job.envelope, event, job.base)

    async def _outcome(self, job: Job) -> Finished | Failed | None:
        """None if the step has ended without us."""
        try:
            async with asyncio.timeout(None) as job.interruption:
                return await self._attempts.run(job)
        except TimeoutError:
            if self._is_hurrying:
                raise GivenBack from None
            return None
        except AlreadyEnded:
            return None
        except GivenBack:
            raise
        except Exception as error:
            # A fault of ours fails this step, where it would otherwise come again for ever.
            log.exception("a step could not be made", extra={"run_id": job.origin.run, "step": job.step.id})
            return Failed(
                job.step.id, Outcome.HANDLER_ERROR, f"the sidecar failed on it ({type(error).__name__})", at=time.time()
            )
        finally:
            job.interruption = None

    async def _cancel_children(self, job: Job) -> None:
        for run in list(job.children):
            with suppress(BusError):
                await self._journal.submit(
                    run, Canceled("the step that waited for it has ended", at=time.time()), unqueued=True
                )

    def _abort(self, data: bytes) -> None:
        run = data.decode(errors="replace")
        self._canceled[run] = None
        if len(self._canceled) > _REMEMBERED_CANCELS:
            self._canceled.popitem(last=False)
        for job in self.jobs.values():
            if job.origin.run == run:
                job.interrupt()

    async def _catch_up_on_cancels(self) -> None:
        for job in list(self.jobs.values()):
            position = await persist(partial(self._journal.log.position, job.origin.run))
            if position and job.step.id not in position.state.active:
                job.interrupt()
