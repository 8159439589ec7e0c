"""Tries a step until it has an outcome: retries, timeouts, and finding the message that kills its agent."""

import asyncio
import random
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from agentmesh.bus import blobs
from agentmesh.bus.connection import Bus, persist
from agentmesh.bus.envelopes import why_overdue
from agentmesh.bus.journal import Base, Journal, base_of
from agentmesh.calls import AgentCrashed, AgentUnavailable, CallFailed, Outcome
from agentmesh.routing.events import Failed, Finished, Resumed
from agentmesh.routing.inputs import needs
from agentmesh.sidecar.callers import Callers
from agentmesh.sidecar.job import Job
from agentmesh.sidecar.slots import Seat, Slots

TRUSTED_SECONDS = 2.0
"""For this long after a step was known to be open, the log need not be read before its call.

Nobody else can have recorded it, as a message comes again only after twice as long, and a cancel would have been
heard. Neither holds across a reconnection.
"""
MAX_RESUMED_ALONE = 2
_DYING_SECONDS = 0.3
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _LONGEST_RETRY_AFTER_SECONDS = 0.2, 10.0, 120.0


class AlreadyEnded(Exception):
    """The step is recorded, or its run is canceled or gone."""


class GivenBack(Exception):
    """This replica will not make the call, so another should."""


class Attempts:
    def __init__(
        self, bus: Bus, journal: Journal, callers: Callers, slots: Slots, is_taking_work: Callable[[], bool]
    ) -> None:
        self.unavailable_since: float | None = None
        self.listening_since = float("inf")
        """Since when cancels are heard."""
        self._bus = bus
        self._journal = journal
        self._callers = callers
        self._slots = slots
        self._is_taking_work = is_taking_work

    async def run(self, job: Job) -> Finished | Failed:
        if job.must_record_resumption:
            await self.confirm_open(job)
        if job.must_record_resumption and job.step.resumed_alone >= MAX_RESUMED_ALONE:
            return _failed(job, CallFailed("its agent or sidecar died each time that it had this step, even alone"))
        # A step that was cut short twice may be the cause. With no call beside it, the next crash will tell.
        alone = job.must_record_resumption and job.step.resumed > 0
        retries, waited_since = job.plan.agent(job.step.agent).spec.retries, job.step.at
        while True:
            try:
                return await self._attempt(job, alone, waited_since)
            except AgentUnavailable as error:
                self.unavailable_since = self.unavailable_since or time.monotonic()
                if overdue := _overdue(job, waited_since, f" ({error})"):
                    return _failed(job, overdue)
                await asyncio.sleep(_FIRST_PAUSE_SECONDS)
            except CallFailed as failure:
                crashed, waited_since = isinstance(failure, AgentCrashed), time.time()
                # An agent that is slow to restart loses its steps to the queue, which must not renew their retries.
                spent = job.attempts + (job.step.resumed if crashed else 0)
                # A crash may be another step's doing, so nobody fails by one unless it had the agent to itself.
                if not failure.retryable or (spent > retries and (not crashed or alone or not job.had_company)):
                    return _failed(job, failure)
                alone = alone or (crashed and spent >= retries)
                await asyncio.sleep(_pause_after(job.attempts, failure))

    def abandon(self, job: Job) -> None:
        self._callers.abandon(job)

    async def confirm_open(self, job: Job) -> None:
        asked_at = time.time()
        position = await persist(partial(self._journal.log.position, job.origin.run))
        if position is None and not job.envelope.opening:
            raise AlreadyEnded
        if position:
            if job.step.id not in position.state.active:
                raise AlreadyEnded
            carried = base_of(job.envelope)
            results = (carried.position.results if carried else {}) | position.results
            job.step, job.base = position.state.active[job.step.id], Base(position._replace(results=results))
        job.known_open_at = asked_at

    async def _attempt(self, job: Job, alone: bool, waited_since: float) -> Finished:
        job.seat = Seat(self._slots, alone=alone)
        async with job.seat:
            await self._prepare(job, alone, waited_since)
            seconds = job.plan.timeout_seconds(job.origin, job.step.agent)
            now = time.time()
            job.deadline = min(now + seconds, job.origin.deadline or now + seconds)
            job.attempts, job.began = job.attempts + 1, job.began or now
            entries = self._slots.entries - len(self._slots.taken) + 1
            try:
                async with asyncio.timeout(job.deadline - now):
                    event = await self._callers.call(job)
            except AgentUnavailable:
                job.attempts -= 1
                raise
            except AgentCrashed:
                # A dying process still accepts connections for a moment, and the next call would take the blame.
                await asyncio.sleep(_DYING_SECONDS)
                raise
            except TimeoutError:
                limit = (
                    f"the timeout of {seconds:g} s"
                    if job.origin.timeout or job.deadline >= now + seconds
                    else "its caller's deadline"
                )
                raise CallFailed(f"it did not answer within {limit}", outcome=Outcome.TIMEOUT) from None
            finally:
                job.had_company = self._slots.entries != entries
        self.unavailable_since = None
        result = await blobs.stow(self._bus.store, job.origin.run, event.result)
        return replace(event, result=result, began=job.began, attempts=job.attempt, activities=tuple(job.activities))

    async def _prepare(self, job: Job, alone: bool, waited_since: float) -> None:
        # A call that has been tried is seen through, if the agent is there: its attempts would be forgotten elsewhere.
        if not self._is_taking_work() and (not job.attempts or self.unavailable_since):
            raise GivenBack
        if job.claim and not job.claim():
            raise GivenBack
        if not self._is_known_open(job):
            await self.confirm_open(job)
        if overdue := _overdue(job, time.time() if job.must_record_resumption else waited_since):
            raise overdue
        if job.must_record_resumption:
            if alone and not await self._callers.is_agent_up():
                raise AgentUnavailable("it refuses connections")
            position = await self._journal.submit(job.origin.run, Resumed(job.step.id, alone, at=time.time()), job.base)
            if position is None or job.step.id not in position.state.active:
                raise AlreadyEnded
            job.step, job.base, job.must_record_resumption = position.state.active[job.step.id], Base(position), False
        if not job.results:
            at_hand = job.base.position.results | job.envelope.results if job.base else job.envelope.results
            refs = list(needs(job.origin, job.step))
            job.results = await persist(partial(self._journal.log.results, job.origin.run, refs, at_hand))

    def _is_known_open(self, job: Job) -> bool:
        is_fresh = abs(time.time() - job.known_open_at) < TRUSTED_SECONDS
        return is_fresh and job.known_open_at > max(self._bus.connected_at, self.listening_since)


def _overdue(job: Job, waited_since: float, cause: str = "") -> CallFailed | None:
    now = time.time()
    if job.attempt and job.origin.deadline and now >= job.origin.deadline:
        return CallFailed(f"the send's deadline passed before it could be tried again{cause}", outcome=Outcome.TIMEOUT)
    why = why_overdue(job.plan, job.origin, job.step, now - waited_since, now)
    return CallFailed(why + cause, outcome=Outcome.UNDELIVERABLE) if why else None


def _pause_after(attempts: int, failure: CallFailed) -> float:
    if failure.retry_after_seconds is not None:
        return min(failure.retry_after_seconds, _LONGEST_RETRY_AFTER_SECONDS)
    return min(_FIRST_PAUSE_SECONDS * 2.0 ** (attempts - 1), _LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1)


def _failed(job: Job, failure: CallFailed) -> Failed:
    error = str(failure)[:4000].encode(errors="replace").decode()
    return Failed(job.step.id, failure.outcome, error, job.began, job.attempt, tuple(job.activities), at=time.time())
