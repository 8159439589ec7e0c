"""Runs, sends and publishes over HTTP."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple
from starlette.requests import Request

from agentmesh.bus import blobs
from agentmesh.bus.log import position_of
from agentmesh.routing.history import StepReport, steps_of
from agentmesh.routing.state import INPUT
from agentmesh.service.delivery import Delivery, Sender
from agentmesh.service.endpoints import WaitQuery
from agentmesh.service.http import Endpoint, Guard
from agentmesh.service.messages import (
    CancelRequest,
    FeedbackRequest,
    PublishAnswer,
    PublishRequest,
    RunAnswer,
    RunRequest,
    SendAnswer,
    SendRequest,
    Wait,
)
from agentmesh.service.runs import Runs, Waiting


class ReadQuery(Struct, forbid_unknown_fields=True):
    wait: Wait = "none"


class RunDetail(RunAnswer):
    agent: str
    revision: str
    started_at: float
    ended_at: float | None
    input: Any
    steps: list[StepReport]


class RunsApi:
    def __init__(self, runs: Runs, delivery: Delivery, trace: Callable[[Request], str | None]) -> None:
        self._runs = runs
        self._delivery = delivery
        self._trace = trace

    def endpoints(self, guard: Guard) -> list[Endpoint]:
        return [
            Endpoint("POST", "/v1/runs", self.start_run, guard),
            Endpoint("POST", "/v1/send", self.send, guard),
            Endpoint("POST", "/v1/publish", self.publish, guard),
            Endpoint("GET", "/v1/runs/{run_id}", self.get_run, guard),
            Endpoint("POST", "/v1/runs/{run_id}/cancel", self.cancel_run, guard),
            Endpoint("POST", "/v1/runs/{run_id}/retry", self.retry_run, guard),
            Endpoint("POST", "/v1/runs/{run_id}/feedback", self.give_feedback, guard),
        ]

    async def start_run(self, request: Request, body: RunRequest, query: WaitQuery) -> RunAnswer:
        """Start a run. A wait also ends when the run can only go on through a person."""
        position = await self._runs.start(body, Waiting(query.wait, request.is_disconnected), self._trace(request))
        return await self._runs.answer(position)

    async def send(self, request: Request, body: SendRequest, query: WaitQuery) -> SendAnswer:
        """Deliver one message to one agent, and get the outcome."""
        sender = Sender(traceparent=self._trace(request))
        return await self._delivery.send(body, Waiting(query.wait, request.is_disconnected), sender)

    async def publish(self, request: Request, body: PublishRequest) -> PublishAnswer:
        """Start a run at each subscriber of a topic."""
        return await self._delivery.publish(body, Sender(traceparent=self._trace(request)))

    async def get_run(self, request: Request, run_id: str, query: ReadQuery) -> RunDetail:
        """A run with its steps, and the decision on each route."""
        if query.wait != "none":
            await self._runs.wait(run_id, Waiting(query.wait, request.is_disconnected))
        records = await self._runs.records(run_id)
        position = position_of(*records[-1])
        stored = {step: result for found in records for step, result in position_of(*found).results.items()}
        results = {step: await blobs.fetch(self._runs.bus.store, result) for step, result in stored.items()}
        steps = steps_of(entry for _, record in records for entry in record.entries)
        for step in steps:
            step.output = results[step.id].output if step.id in results else None
        answer, state = await self._runs.answer(position._replace(results=results)), position.state
        given = results[INPUT].output if INPUT in results else None
        return RunDetail(
            *astuple(answer), state.origin.agent, state.origin.revision, state.origin.at, state.ended_at, given, steps
        )  # type: ignore[call-arg]

    async def cancel_run(self, run_id: str, body: CancelRequest) -> RunAnswer:
        """End a run, and the calls that it has in progress."""
        return await self._runs.answer(await self._runs.cancel(run_id, body.reason))

    async def retry_run(self, request: Request, run_id: str, query: WaitQuery) -> RunAnswer:
        """Make a failed run's failed steps again. Those that succeeded are not repeated."""
        await self._runs.retry(run_id)
        # The reply of a failed run was given long ago: what the caller waits for now is how it ends.
        waiting = Waiting("none" if query.wait == "none" else "end", request.is_disconnected)
        return await self._runs.answer(await self._runs.wait(run_id, waiting))

    async def give_feedback(self, run_id: str, body: FeedbackRequest) -> RunAnswer:
        """Say whether an agent did well in a run that has ended. It counts as one more result of the routes to it."""
        return await self._runs.answer(await self._runs.feedback(run_id, body))
