"""Tells people that a request is waiting, by a signed POST as Standard Webhooks describes it."""

import asyncio
import base64
import hmac
import logging
import os
import ssl
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

from msgspec import json
lazy import httpx

from agentmesh.bus.errors import NewerFormat, NotFound, Unreadable
from agentmesh.bus.formats import Envelope, decode
from agentmesh.bus.queue import Taken
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin, Step
from agentmesh.service.runs import Runs

_TIMEOUT_SECONDS = 10.0
_LONGEST_PAUSE_SECONDS = 900.0
log = logging.getLogger(__name__)


class _NotDelivered(Exception):
    pass


async def notify(runs: Runs, taken: Taken) -> float | None:
    """It is tried, ever less often, for as long as the request waits."""
    try:
        envelope = decode(taken.data, Envelope)
        position = await runs.journal.log.position(envelope.state.origin.run)
        step = position.state.active.get(envelope.step) if position else None
        mesh = (await runs.revisions.current.get()).mesh
        pinned = await runs.revisions.get(envelope.state.origin.revision)
    except NewerFormat:
        return _TIMEOUT_SECONDS
    except Unreadable, NotFound:
        return None
    if step is None or mesh.approval_webhook is None:
        return None
    run, hook = envelope.state.origin.run, mesh.approval_webhook
    try:
        await _post(
            hook.url, _secret(hook.signing_key.env), f"{run}-{step.id}", _body(pinned, envelope.state.origin, step)
        )
    except _NotDelivered as trouble:
        log.warning("approval_webhook: %s", trouble, extra={"run_id": run, "step": step.id})
        return min(2.0 ** min(taken.deliveries - 1, 20), _LONGEST_PAUSE_SECONDS)
    return None


def _secret(variable: str) -> bytes:
    """Read as the receivers' libraries read it: base64, after an optional `whsec_`."""
    text = os.environ.get(variable, "").strip().removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        if secret := base64.b64decode(text + "=" * (-len(text) % 4), validate=True):
            return secret
    raise _NotDelivered(f"${variable} is not set, or not base64; make a key with `openssl rand -base64 32`")


def _body(plan: Plan, origin: Origin, step: Step) -> bytes:
    """Without the input: that is for whoever has the approver token."""
    run, expires_at = origin.run, step.at + plan.timeout_seconds(origin, step.agent)
    request = {
        "id": f"{run}-{step.id}",
        "mesh": plan.mesh.name,
        "run_id": run,
        "agent": step.agent,
        "expires_at": expires_at,
    }
    return json.encode(
        {"type": "approval.requested", "timestamp": datetime.fromtimestamp(step.at, UTC), "data": request}
    )


async def _post(url: str, secret: bytes, message_id: str, body: bytes) -> None:
    timestamp = str(int(time.time()))
    signature = hmac.digest(secret, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        async with (
            asyncio.timeout(_TIMEOUT_SECONDS),
            httpx.AsyncClient(timeout=None, verify=_tls()) as client,
            client.stream("POST", url, content=body, headers=headers) as answer,
        ):
            if not answer.is_success:
                raise _NotDelivered(f"it answered {answer.status_code}")
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise _NotDelivered(f"no answer ({type(error).__name__})") from None


@cache
def _tls() -> ssl.SSLContext:
    """Loading the authorities holds up the whole gateway, so it is done once."""
    return ssl.create_default_context()
