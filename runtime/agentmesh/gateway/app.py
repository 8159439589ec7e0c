"""Puts the gateway together, and runs it."""

import asyncio
from functools import partial

from agentmesh.bus.effects import WEBHOOK_QUEUE
from agentmesh.bus.queue import Queue
from agentmesh.gateway.approvals_api import ApprovalsApi
from agentmesh.gateway.console import console_endpoints
from agentmesh.gateway.events_api import events_endpoint
from agentmesh.gateway.explain_api import ExplainApi
from agentmesh.gateway.gauges import Gauges
from agentmesh.gateway.housekeeping import keep_house
from agentmesh.gateway.listing_api import ListingApi
from agentmesh.gateway.mesh_api import MeshApi
from agentmesh.gateway.openapi import openapi_endpoint
from agentmesh.gateway.run_metrics import RunMetrics
from agentmesh.gateway.runs_api import RunsApi
from agentmesh.gateway.tokens import Tokens
from agentmesh.gateway.webhook import notify
from agentmesh.process import Stop
from agentmesh.protocols.gateway import Protocols, open_protocols
from agentmesh.routing.plan import Plan
from agentmesh.service.delivery import Delivery
from agentmesh.service.endpoints import health_endpoints, session_endpoint
from agentmesh.service.http import Endpoint, application
from agentmesh.service.lifecycle import with_mesh
from agentmesh.service.runs import Runs
from agentmesh.service.serving import serving
from agentmesh.settings import GatewaySettings
from agentmesh.tasks import every, first_of

_WAITERS_GRACE_SECONDS = 20
"""At a stop, callers who wait get this long, and then the run as it stands. It is within a pod's default 30 s."""
_WEBHOOKS_AT_ONCE = 8


async def run_gateway(settings: GatewaySettings, stop: Stop) -> None:
    tokens = Tokens(settings.token, settings.approver_token)

    async def serve(runs: Runs, current: Plan) -> None:
        async with open_protocols(runs, settings.mesh) as protocols:
            await _serve(settings, tokens, stop, protocols, runs, current)

    await with_mesh(settings, stop, serve, settings.data_dir)


def _api(runs: Runs, protocols: Protocols, tokens: Tokens, stop: Stop) -> list[Endpoint]:
    gauges = Gauges(runs)
    runs.metrics.registry.register(gauges)
    return [
        *RunsApi(runs, Delivery(runs), protocols.trace).endpoints(tokens.caller),
        *ListingApi(runs).endpoints(tokens.caller),
        *MeshApi(runs).endpoints(tokens.caller),
        *ExplainApi(runs).endpoints(tokens.caller),
        events_endpoint(runs, stop.asked, tokens.caller),
        *ApprovalsApi(runs).endpoints(tokens.approver),
        session_endpoint(runs.bus.store, tokens.caller),
        *health_endpoints(
            runs.metrics.registry, lambda: "" if runs.bus.is_connected else "not connected to NATS", gauges.measure
        ),
    ]


async def _serve(
    settings: GatewaySettings, tokens: Tokens, stop: Stop, protocols: Protocols, runs: Runs, current: Plan
) -> None:
    run_metrics = RunMetrics(runs.metrics)
    run_metrics.expect(current.mesh)
    api = _api(runs, protocols, tokens, stop)
    app = application(
        [*api, openapi_endpoint(api, tokens.schemes), *console_endpoints()], protocols.routes(tokens.caller)
    )
    webhooks = Queue(runs.bus, WEBHOOK_QUEUE, partial(notify, runs), lambda: _WEBHOOKS_AT_ONCE)

    async def answer_requests() -> None:
        async with serving(app, settings.host, settings.port, _WAITERS_GRACE_SECONDS + 5):
            await stop.asked.wait()

    async def release_waiters() -> None:
        await stop.asked.wait()
        await first_of(stop.hurry.wait(), asyncio.sleep(_WAITERS_GRACE_SECONDS))
        runs.is_closing = True
        runs.news.wake_all()
        await asyncio.sleep(2)

    async def follow_revision() -> None:
        run_metrics.expect((await runs.revisions.current.get()).mesh)

    await runs.news.hear_all()
    await webhooks.open()
    await first_of(
        answer_requests(),
        release_waiters(),
        keep_house(runs, [run_metrics.observe, *protocols.observers]),
        every(3, follow_revision),
    )
    await first_of(webhooks.close(), asyncio.sleep(1))
