"""Runs beside the operator, between it and the API server. Watches are accepted, and then hear nothing."""

import asyncio
import ssl
from pathlib import Path

from aiohttp import ClientSession, web

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TLS = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")


async def relay(request):
    if request.query.get("watch"):
        print("stalled", request.path)
        await web.StreamResponse().prepare(request)
        await asyncio.Event().wait()
    headers = {
        "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
        "Content-Type": request.headers.get("Content-Type", "application/json"),
    }
    url = f"https://kubernetes.default.svc{request.path}"
    options = {"params": request.query, "headers": headers, "data": await request.read(), "ssl": TLS}
    async with ClientSession() as session, session.request(request.method, url, **options) as answer:
        return web.Response(status=answer.status, body=await answer.read(), content_type="application/json")


app = web.Application()
app.router.add_route("*", "/{path:.*}", relay)
web.run_app(app, host="127.0.0.1", port=8001, shutdown_timeout=0.1)
