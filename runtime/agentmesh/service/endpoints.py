"""The endpoints that the gateway and the sidecars both serve."""

from collections.abc import Awaitable, Callable

from msgspec import Struct
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.responses import PlainTextResponse, Response

from agentmesh.bus import sessions
from agentmesh.bus.store import Store
from agentmesh.service.http import Endpoint, Guard
from agentmesh.service.messages import SessionAnswer, Wait
from agentmesh.service.refusal import Refusal


class WaitQuery(Struct, forbid_unknown_fields=True):
    wait: Wait = "reply"


def session_endpoint(store: Store, guard: Guard | None = None) -> Endpoint:
    async def get_session(session_id: str) -> SessionAnswer:
        """A session's first input, and each agent's latest yields."""
        session = await sessions.read(store, session_id)
        if session is None:
            raise Refusal(404, f"no session {session_id[:100]!r}; no run named it, or its retention has ended")
        return SessionAnswer(**session)

    return Endpoint("GET", "/v1/sessions/{session_id:path}", get_session, guard)


def health_endpoints(
    registry: CollectorRegistry, why_unready: Callable[[], str], measure: Callable[[], Awaitable[None]] | None = None
) -> list[Endpoint]:
    async def healthz() -> Response:
        """Whether the process lives."""
        return PlainTextResponse("ok\n")

    async def readyz() -> Response:
        """Whether it can take work."""
        why = why_unready()
        return PlainTextResponse(f"{why or 'ok'}\n", 503 if why else 200)

    async def metrics() -> Response:
        """Prometheus metrics."""
        if measure:
            await measure()
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return [Endpoint("GET", f"/{function.__name__}", function) for function in (healthz, readyz, metrics)]
