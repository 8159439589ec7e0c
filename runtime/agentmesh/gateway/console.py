"""Serves the console's files. They hold no data, so they need no token: the page sends one with each of its calls."""

from importlib.resources import files
from pathlib import PurePath

from starlette.responses import RedirectResponse, Response

from agentmesh.service.http import Endpoint
from agentmesh.service.refusal import Refusal

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def console_endpoints() -> list[Endpoint]:
    """Every address is relative, so the console also works behind a proxy that adds a prefix."""
    contents = {file.name: file.read_bytes() for file in files(__package__).joinpath("static").iterdir()}

    async def redirect() -> Response:
        return RedirectResponse("console")

    async def page() -> Response:
        return await file("index.html")

    async def file(name: str) -> Response:
        if name not in contents:
            raise Refusal(404, f"the console has no file {name[:100]!r}; open /console")
        return Response(contents[name], headers=_HEADERS, media_type=_MEDIA_TYPES.get(PurePath(name).suffix))

    async def without_slash() -> Response:
        return RedirectResponse("../console")

    return [
        Endpoint("GET", "/", redirect),
        Endpoint("GET", "/console", page),
        Endpoint("GET", "/console/", without_slash),
        Endpoint("GET", "/console/{name}", file),
    ]
