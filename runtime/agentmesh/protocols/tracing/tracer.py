"""Gives each new run a place in a trace, and follows the log to make the spans of those that are sampled."""

import asyncio
import logging
import secrets
import threading
from collections import OrderedDict
from contextlib import suppress
from functools import partial
from typing import Self

from opentelemetry.context import Context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Decision
from starlette.requests import Request

from agentmesh.bus.connection import persist
from agentmesh.bus.formats import Record
from agentmesh.bus.log import Log
from agentmesh.protocols.tracing.exporting import Exporter, context_of
from agentmesh.protocols.tracing.spans import RunSpans, no_parent
from agentmesh.service.http import traceparent
from agentmesh.tasks import Tasks

_SAMPLED = 1
_REMEMBERED_RUNS, _QUEUED_RECORDS = 4096, 4096
_CLOSE_SECONDS = 2.0
log = logging.getLogger(__name__)


class Tracer:
    """An async context manager."""

    def __init__(self, run_log: Log, mesh: str) -> None:
        self._log, self._mesh = run_log, mesh
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler
        self._records = asyncio.Queue[Record](_QUEUED_RECORDS)
        self._open: OrderedDict[str, RunSpans] = OrderedDict()
        self._is_behind = False
        self._tasks = Tasks()

    async def __aenter__(self) -> Self:
        self._exporter = await asyncio.to_thread(Exporter, self._mesh)
        self._tasks.start(self._follow())
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._records.join(), _CLOSE_SECONDS)
        await self._tasks.cancel()
        # A daemon, so that a receiver that is down cannot keep the process.
        closing = threading.Thread(target=self._exporter.close, daemon=True)
        closing.start()
        await asyncio.to_thread(closing.join, _CLOSE_SECONDS)

    def trace(self, request: Request) -> str:
        if given := traceparent(request):
            _, trace, parent, flags = given.split("-")
            context = context_of(trace, parent, int(flags, 16))
        else:
            trace, context = secrets.token_hex(16), Context()
            parent = no_parent(trace)
        decision = self._sampler.should_sample(context, int(trace, 16), "invoke_workflow").decision
        return f"00-{trace}-{parent}-{decision is Decision.RECORD_AND_SAMPLE:02x}"

    def observe(self, record: Record) -> None:
        given = record.state.origin.traceparent
        if not (given and int(given[-2:], 16) & _SAMPLED):
            return
        if self._records.full() and not self._is_behind:
            log.warning("spans are left out, as runs come faster than they are traced; set OTEL_TRACES_SAMPLER")
        self._is_behind = self._records.full()
        if not self._is_behind:
            self._records.put_nowait(record)

    async def _follow(self) -> None:
        while True:
            record = await self._records.get()
            try:
                await self._take(record)
            except Exception:
                log.exception("a record could not be traced", extra={"run_id": record.state.origin.run})
            self._records.task_done()
            await asyncio.sleep(0)

    async def _take(self, record: Record) -> None:
        run = record.state.origin.run
        spans = self._open.pop(run, None)
        if spans is None or not spans.can_take(record):
            spans = await self._caught_up(record)
        for span in spans.take(record):
            self._exporter.export(spans.trace, span)
        if not record.state.ended_at:
            self._open[run] = spans
        if len(self._open) > _REMEMBERED_RUNS:
            self._open.popitem(last=False)

    async def _caught_up(self, record: Record) -> RunSpans:
        """Earlier records were seen by another replica, or before a restart. Their spans have been sent."""
        spans = RunSpans(self._mesh, record.state.origin)
        for seq, earlier in await persist(partial(self._log.read, record.state.origin.run)) if record.after else ():
            if seq <= record.after:
                spans.take(earlier)
        return spans
