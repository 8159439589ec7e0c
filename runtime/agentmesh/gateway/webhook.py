"""Tells people that a request is waiting, by a signed POST as Standard Webhooks describes it."""

import base64
import hmac
import logging
import os
import time

from msgspec import json

from agentmesh.bus.errors import NewerFormat, NotFound, Unreadable
from agentmesh.bus.formats import Envelope, decode
from agentmesh.bus.queue import Taken
from agentmesh.routing.state import Step
from agentmesh.service.runs import Runs
from agentmesh.spec.mesh import Mesh

_TIMEOUT_SECONDS = 10.0
_LONGEST_PAUSE_SECONDS = 900.0
log = logging.getLogger(__name__)


async def notify(runs: Runs, taken: Taken) -> float | None:
    """It is tried, ever less often, for as long as the request waits."""
    try:
        envelope = decode(taken.data, Envelope)
        position = await runs.journal.log.position(envelope.state.origin.run)
        step = position.state.active.get(envelope.step) if position else None
        mesh = (await runs.revisions.current.get()).mesh
        pinned = (await runs.revisions.get(envelope.state.origin.revision)).mesh
    except NewerFormat:
        return _TIMEOUT_SECONDS
    except (Unreadable, NotFound):
        return None
    if step is None or mesh.approval_webhook is None:
        return None
    run, hook = envelope.state.origin.run, mesh.approval_webhook
    key = os.environ.get(hook.signing_key.env, "").strip()
    trouble = (
        await _post(hook.url, key, f"{run}-{step.id}", _body(pinned, run, step))
        if key
        else f"${hook.signing_key.env} is not set"
    )
    if not trouble:
        return None
    log.warning("approval_webhook: %s", trouble, extra={"run_id": run, "step": step.id})
    return min(2.0 ** min(taken.deliveries - 1, 20), _LONGEST_PAUSE_SECONDS)


def signature(key: str, message_id: str, timestamp: str, body: bytes) -> str:
    secret = base64.b64decode(key.removeprefix("whsec_") + "==") if key.startswith("whsec_") else key.encode()
    return (
        "v1," + base64.b64encode(hmac.digest(secret, f"{message_id}.{timestamp}.".encode() + body, "sha256")).decode()
    )


def _body(mesh: Mesh, run: str, step: Step) -> bytes:
    """Without the input: that is for whoever has the approver token."""
    expires_at = step.at + mesh.agents[step.agent].timeout_seconds
    request = {
        "id": f"{run}-{step.id}",
        "mesh": mesh.name,
        "run_id": run,
        "agent": step.agent,
        "expires_at": expires_at,
    }
    return json.encode({"type": "approval.requested", "data": request})


async def _post(url: str, key: str, message_id: str, body: bytes) -> str:
    import httpx

    timestamp = str(int(time.time()))
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": signature(key, message_id, timestamp, body),
    }
    try:
        async with (
            httpx.AsyncClient(timeout=_TIMEOUT_SECONDS) as client,
            client.stream("POST", url, content=body, headers=headers) as answer,
        ):
            return "" if answer.is_success else f"it answered {answer.status_code}"
    except httpx.HTTPError as error:
        return f"no answer ({type(error).__name__})"
