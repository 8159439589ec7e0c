"""Starting runs, waiting for them, and what a caller can do to one."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from agentmesh.bus.connection import Bus
from agentmesh.bus.envelopes import PAST_DEADLINE
from agentmesh.bus.errors import BusUnavailable
from agentmesh.bus.formats import Record
from agentmesh.bus.journal import Base, Journal
from agentmesh.bus.leases import has_members
from agentmesh.bus.log import Position
from agentmesh.bus.news import Newsroom, Watch
from agentmesh.bus.revisions import Revisions
from agentmesh.calls import Outcome
from agentmesh.routing.entries import StepEnded
from agentmesh.routing.events import Canceled, Event, Failed, Feedback, Retried, Started
from agentmesh.routing.ids import derived_run_id, is_run_id
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin, State, Status
from agentmesh.service.admission import Admission, check_callable
from agentmesh.service.messages import FeedbackRequest, RunAnswer, RunRequest, Wait
from agentmesh.service.metrics import Metrics
from agentmesh.service.opening import ACCEPT_SECONDS, Later, begin, fingerprint, new_run_id
from agentmesh.service.refusal import Refusal
from agentmesh.service.sizes import size_of, sized

_FIRST_LOOK_SECONDS, _LATER_LOOK_SECONDS = 1.0, 3.0
_DEADLINE_GRACE_SECONDS = 2.9


class Waiting(NamedTuple):
    """What a caller waits for."""

    until: Wait = "none"
    has_left: Callable[[], Awaitable[bool]] | None = None


class Runs:
    def __init__(self, bus: Bus, revisions: Revisions, journal: Journal, admission: Admission) -> None:
        self.bus = bus
        self.revisions = revisions
        self.journal = journal
        self.admission = admission
        self.metrics = Metrics(bus.mesh)
        self.news = Newsroom(bus)
        self.is_closing = False
        """Once set, callers who still wait get the run as it stands."""

    async def start(self, request: RunRequest, waiting: Waiting, traceparent: str | None = None) -> Position:
        plan = await self.revisions.current.get()
        agent = request.agent or plan.topology.entry
        if agent is None:
            raise Refusal(422, "agent: missing, and this mesh has no single entry; name an agent, or set `entry`")
        key = request.idempotency_key
        origin = Origin(
            derived_run_id("run", key) if key else new_run_id(),
            plan.revision,
            agent,
            time.time(),
            has_values=bool(request.context),
            session_id=request.session_id,
            traceparent=traceparent,
        )
        with self.refusals_counted(plan, [origin]):
            values = sized("context", request.context) if request.context else None
            started = Started(sized("input", request.input), values, fingerprint(request) if key else "", at=origin.at)
            await self.admit(plan, [origin], repeatable=bool(key), size_bytes=size_of(started))
        return await self.open(plan, origin, started, waiting)

    @contextmanager
    def refusals_counted(self, plan: Plan, origins: list[Origin]) -> Iterator[None]:
        """A refused delivery is in no log, so the process that refuses it counts it."""
        try:
            yield
        except Refusal as refusal:
            for origin in origins:
                self.metrics.deliveries(origin.agent if origin.agent in plan.mesh.agents else "", refusal.outcome).inc()
            raise

    async def admit(self, plan: Plan, origins: list[Origin], *, repeatable: bool, size_bytes: int) -> None:
        try:
            for origin in origins:
                check_callable(plan, origin.agent)
            if origins[0].parent:
                return  # A step waits for this send, so it is part of work that was accepted.
            await self.admission.admit(
                plan, [o.agent for o in origins], routed=origins[0].kind != "send", size_bytes=size_bytes
            )
        except Refusal as refusal:
            # A repeat of what was accepted is no new work.
            found = [await self.journal.log.position(origin.run) for origin in origins if repeatable]
            if not any(found) or (refusal.http_status != 429 and not all(found)):
                raise

    async def open(self, plan: Plan, origin: Origin, started: Started, waiting: Waiting) -> Position:
        """Start a run that was admitted, or find it if it is a repeat, and wait for it."""
        async with self.news.watch(origin.run) as watch:
            position, record_start = await begin(self.journal, self.bus.store, plan, origin, started, waiting.until)
            return await self._wait(watch, position, waiting, record_start)

    async def wait(self, run: str, waiting: Waiting) -> Position:
        if waiting.until == "none" or not is_run_id(run):
            return await self.position(run)
        async with self.news.watch(run) as watch:
            return await self._wait(watch, await self.position(run), waiting)

    async def position(self, run: str) -> Position:
        position = await self.journal.log.position(run) if is_run_id(run) else None
        if position is None:
            raise _no_such_run(run)
        return position

    async def records(self, run: str) -> list[tuple[int, Record]]:
        records = await self.journal.log.read(run) if is_run_id(run) else []
        if not records:
            raise _no_such_run(run)
        return records

    async def answer(self, position: Position) -> RunAnswer:
        state = position.state
        refs = [*state.reply.values(), *state.result.values()]
        results = await self.journal.log.results(state.origin.run, refs, position.results)
        return RunAnswer(
            state.origin.run,
            state.status,
            {agent: results[ref.step].handed_on for agent, ref in state.reply.items()} if state.replied else None,
            {agent: results[ref.step].handed_on for agent, ref in state.result.items()},
            state.error,
            state.origin.session,
        )

    async def cancel(self, run: str, reason: str = "") -> Position:
        position = await self.position(run)
        position = await self.submit(position, Canceled(reason, at=time.time())) or await self.position(run)
        if position.state.status != Status.CANCELED:
            raise Refusal(409, f"run {run} has already ended, as {position.state.status}")
        return position

    async def retry(self, run: str) -> Position:
        position = await self._kept(run)
        if retried := await self.submit(position, Retried(at=time.time())):
            return retried
        if position.state.status != Status.FAILED:
            raise Refusal(409, f"run {run} is {position.state.status}, and only a failed run can be retried")
        raise Refusal(
            409, f"run {run} has no failed step that a retry could mend ({position.state.error}); start a new run"
        )

    async def feedback(self, run: str, request: FeedbackRequest) -> Position:
        position = await self._kept(run)
        if position.state.ended_at is None:
            raise Refusal(409, f"run {run} is still {position.state.status}; give feedback once it has ended")
        notes = [note for _, record in await self.records(run) for entry in record.entries for note in entry.notes]
        steps = [note for note in notes if isinstance(note, StepEnded)]
        if request.agent not in {step.agent for step in steps}:
            ran = ", ".join(dict.fromkeys(step.agent for step in steps))
            raise Refusal(422, f"agent: {request.agent[:100]!r} had no step in this run; choose from {ran}")
        senders = tuple({sender: None for step in steps if step.agent == request.agent for sender in step.senders})
        return (
            await self.submit(position, Feedback(request.agent, request.success, senders, at=time.time())) or position
        )

    async def submit(self, position: Position, event: Event) -> Position | None:
        async with asyncio.timeout(ACCEPT_SECONDS):
            return await self.journal.submit(position.state.origin.run, event, Base(position), unqueued=True)

    async def end_if_untaken(self, position: Position) -> Position:
        """End a send that no replica took before its deadline. Any other run is left as it is."""
        if position.state.status != Status.RUNNING or not await self._is_untaken_past_deadline(position.state.origin):
            return position
        (step,) = position.state.active
        failed = Failed(step, Outcome.UNDELIVERABLE, PAST_DEADLINE, at=time.time())
        return await self.submit(position, failed) or position

    async def _kept(self, run: str) -> Position:
        """The run, unless retention is about to take it: what is appended then would be lost with it."""
        position, plan = await self.position(run), await self.revisions.current.get()
        if position.state.ended_at and time.time() >= position.state.ended_at + plan.mesh.retention:
            raise Refusal(404, f"the retention of run {run} has ended")
        return position

    async def _wait(
        self,
        watch: Watch,
        position: Position,
        waiting: Waiting,
        record_start: Later | None = None,
    ) -> Position:
        run, patience = position.state.origin.run, _FIRST_LOOK_SECONDS
        while not _is_due(position.state, waiting.until):
            heard = await watch.next(patience)
            if heard is None:
                if record_start and not position.seq:
                    await record_start()
                heard = await self._look(position.state)
                patience = _FIRST_LOOK_SECONDS if position.state.origin.deadline else _LATER_LOOK_SECONDS
                if self.is_closing or (waiting.has_left and await waiting.has_left()):
                    return heard or position
            if heard and heard.seq > position.seq and heard.state.origin.run == run:
                position = heard
        return position

    async def _look(self, state: State) -> Position | None:
        try:
            return await self.end_if_untaken(await self.position(state.origin.run))
        except BusUnavailable, TimeoutError:
            return None

    async def _is_untaken_past_deadline(self, origin: Origin) -> bool:
        """A replica that has the work records its timeout itself, so where there is one, it is given time to."""
        late_seconds = time.time() - origin.deadline if origin.deadline else 0
        return late_seconds > _DEADLINE_GRACE_SECONDS or (
            late_seconds > 0 and not await has_members(self.bus, origin.agent)
        )


def _no_such_run(run: str) -> Refusal:
    return Refusal(404, f"no run {run[:100]!r}; it never began, or its retention has ended")


def _is_due(state: State, until: Wait) -> bool:
    return until == "none" or state.status != Status.RUNNING or (until == "reply" and state.replied)
