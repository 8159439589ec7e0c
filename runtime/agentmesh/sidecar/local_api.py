"""What a sidecar serves to its own agent, at $AGENTMESH_URL."""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from starlette.requests import Request

from agentmesh.calls import AgentUnavailable, CallFailed
from agentmesh.service.delivery import Delivery, Parent, Sender
from agentmesh.service.endpoints import WaitQuery
from agentmesh.service.http import Endpoint, header, traceparent
from agentmesh.service.messages import PublishAnswer, PublishRequest, SendAnswer, SendRequest
from agentmesh.service.refusal import Refusal
from agentmesh.service.runs import Waiting
from agentmesh.sidecar.callers import Callers
from agentmesh.sidecar.job import Job
from agentmesh.sidecar.worker import Worker

STEP_HEADER = b"agentmesh-step"
"""Holds the `idempotency_key` of the step on whose behalf the agent asks."""


class LocalApi:
    def __init__(self, agent: str, worker: Worker, callers: Callers, delivery: Delivery) -> None:
        self._agent = agent
        self._worker = worker
        self._callers = callers
        self._delivery = delivery

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("POST", f"/v1/{function.__name__}", function) for function in (self.send, self.publish, self.model)
        ]

    async def send(self, request: Request, body: SendRequest, query: WaitQuery) -> SendAnswer:
        job = self._job(request)
        async with self._seat_lent(job) if query.wait != "none" else nullcontext():
            await self._worker.ask_for_work()
            return await self._delivery.send(
                body, Waiting(query.wait, request.is_disconnected), self._sender(request, job)
            )

    async def publish(self, request: Request, body: PublishRequest) -> PublishAnswer:
        return await self._delivery.publish(body, self._sender(request, self._job(request)))

    async def model(self, request: Request) -> dict[str, Any]:
        """The model's answer for a step in progress. The key stays in the sidecar."""
        job = self._job(request)
        if job is None:
            raise Refusal(422, "Agentmesh-Step: missing; send the idempotency_key of the step in progress")
        try:
            return await self._callers.ask_model(job)
        except (CallFailed, AgentUnavailable) as failure:
            job.model_failure = failure
            raise Refusal(502, str(failure)) from None

    def _job(self, request: Request) -> Job | None:
        key = header(request, STEP_HEADER).decode("latin-1")
        job = self._worker.job_with_key(key) if key else None
        if key and job is None:
            raise Refusal(
                409, f"Agentmesh-Step: the step {key[:100]!r} has ended; leave the header out to act outside it"
            )
        return job

    def _sender(self, request: Request, job: Job | None) -> Sender:
        parent = Parent(job.origin, job.step, job.deadline, job.children) if job else None
        return Sender(self._agent, traceparent(request), parent)

    def _seat_lent(self, job: Job | None) -> AbstractAsyncContextManager[None]:
        # An agent that does not say which step waits still must not run out of slots: any step's will do.
        seats = [job.seat] if job else [other.seat for other in self._worker.jobs.values()]
        seat = next((seat for seat in seats if seat and (job or seat.is_wanted)), None)
        return seat.lent() if seat else nullcontext()
