"""Opening an address that holds a secret. Every user of a machine can read a browser's command line."""

import secrets
import threading
import webbrowser
from collections.abc import Iterable
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

_PATIENCE_SECONDS = 15.0


class _Quiet(WSGIRequestHandler):
    timeout = 2

    def log_message(self, *_: object) -> None:
        pass


def open_privately(address: str) -> bool:
    """The browser is given a local address that redirects to it, once. False if no browser came."""
    path, came = f"/{secrets.token_urlsafe()}", threading.Event()

    def redirect(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if request["PATH_INFO"] == path and not came.is_set():
            respond("303 See Other", [("Location", address), ("Cache-Control", "no-store")])
            came.set()
        else:
            respond("404 Not Found", [])
        return []

    with make_server("127.0.0.1", 0, redirect, handler_class=_Quiet) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            return webbrowser.open(f"http://127.0.0.1:{server.server_port}{path}") and came.wait(_PATIENCE_SECONDS)
        finally:
            server.shutdown()
