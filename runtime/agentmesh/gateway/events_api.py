"""A run's changes as server-sent events. An event's id is its number in the run, so any replica can resume a stream."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from msgspec import json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agentmesh.bus.errors import BusError
from agentmesh.gateway.changes import Change, changes
from agentmesh.service.http import Endpoint, Guard, header
from agentmesh.service.messages import RunAnswer
from agentmesh.service.refusal import Refusal
from agentmesh.service.runs import Runs
from agentmesh.tasks import first_of

KEEP_ALIVE_SECONDS = 10.0


class EventStream(Response):
    """It ends when the client leaves, and when the gateway stops: the client then resumes at another replica."""

    media_type = "text/event-stream"

    def __init__(self, frames: AsyncGenerator[bytes], stopping: asyncio.Event) -> None:
        self._frames, self._stopping = frames, stopping
        self.status_code = 200
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await first_of(self._pour(send), _until_gone(receive), self._stopping.wait())
        await send({"type": "http.response.body"})

    async def _pour(self, send: Send) -> None:
        with suppress(BusError):
            async with aclosing(self._frames):
                async for frame in self._frames:
                    await send({"type": "http.response.body", "body": frame, "more_body": True})


def events_endpoint(runs: Runs, stopping: asyncio.Event, guard: Guard) -> Endpoint:
    async def follow_run(request: Request, run_id: str) -> EventStream:
        """A run's events, from its start to its end.

        `step` has a step as `GET /v1/runs/{run_id}` does, when it is made and when it ends. `run` has the run as
        `POST /v1/runs` does, when its status or its reply changes. Send `Last-Event-ID` to resume.
        """
        seen = _last_event_id(request)
        await runs.position(run_id)
        return EventStream(_frames(changes(runs, run_id), seen), stopping)

    return Endpoint("GET", "/v1/runs/{run_id}/events", follow_run, guard)


async def _frames(stream: AsyncGenerator[Change | None], seen: int) -> AsyncGenerator[bytes]:
    number, kept_alive_at = 0, time.monotonic()
    async with aclosing(stream):
        async for change in stream:
            if change and (number := number + 1) > seen:
                name = b"run" if isinstance(change, RunAnswer) else b"step"
                yield b"id: %d\nevent: %b\ndata: %b\n\n" % (number, name, json.encode(change))
            elif time.monotonic() - kept_alive_at > KEEP_ALIVE_SECONDS:
                kept_alive_at = time.monotonic()
                yield b": keep-alive\n\n"


def _last_event_id(request: Request) -> int:
    value = header(request, b"last-event-id").strip() or b"0"
    if not value.isdigit() or len(value) > 18:
        shown = value[:40].decode("latin-1")
        raise Refusal(422, f"Last-Event-ID: {shown!r} is no event's id; send the last `id` that you got, or none")
    return int(value)


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
