"""The webhook, as a receiver sees it. The reference library of Standard Webhooks checks the signatures."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from agentmesh.bus.streams import Stream
from tests.support.client import eventually
from tests.support.mesh import inline
from tests.support.patience import patient_queues
from tests.support.steering import request_of

KEY = base64.b64encode(bytes(range(224, 256))).decode()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        self.server.posts.append((body, dict(self.headers), status))
        if status:
            self.send_response(status)
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def mesh(tmp_path_factory, server):
    hook = {"url": f"http://127.0.0.1:{server.server_port}/", "signing_key": {"env": "HOOK_KEY"}}
    spec = {
        "name": "desk",
        "entry": "reviewer",
        "approval_webhook": hook,
        "agents": {"reviewer": {"agent_type": "human"}},
    }
    with patient_queues(), inline(spec, tmp_path_factory.mktemp("webhook"), {}) as mesh:
        yield mesh


@pytest.fixture
def receiver(server, mesh, monkeypatch):
    monkeypatch.setenv("HOOK_KEY", KEY)
    server.posts, server.status = [], 204
    yield server
    eventually(lambda: is_idle(mesh))


def is_idle(mesh):
    return not mesh.on_bus(lambda bus: bus.store.counts(Stream.WORK))


@pytest.mark.parametrize("written", [KEY, f"whsec_{KEY}", f"{KEY.rstrip('=')}\n"])
def test_a_request_is_announced_with_a_signature_and_without_its_input(mesh, receiver, monkeypatch, written):
    monkeypatch.setenv("HOOK_KEY", written)
    request = request_of(mesh, mesh.run({"card": "private"}))
    ((body, headers, _),) = eventually(lambda: receiver.posts)
    event = Webhook(KEY).verify(body, headers)
    assert (event["type"], headers["webhook-id"]) == ("approval.requested", request["id"])
    assert event["data"] == {"mesh": "desk"} | {name: request[name] for name in ("id", "run_id", "agent", "expires_at")}
    assert b"private" not in body
    with pytest.raises(WebhookVerificationError):
        Webhook(KEY).verify(body.replace(b"reviewer", b"someone"), headers)


@pytest.mark.parametrize("failure", [500, None], ids=["an error", "a hang-up"])
def test_it_is_tried_again_under_the_same_id(mesh, receiver, failure):
    receiver.status = failure
    request = request_of(mesh, mesh.run())
    eventually(lambda: receiver.posts)
    receiver.status = 200
    eventually(lambda: receiver.posts[-1][2] == 200)
    assert {Webhook(KEY).verify(body, headers)["data"]["id"] for body, headers, _ in receiver.posts} == {request["id"]}
    assert {headers["webhook-id"] for _, headers, _ in receiver.posts} == {request["id"]}


def test_the_tries_end_with_the_request(mesh, receiver):
    receiver.status = 503
    request = request_of(mesh, mesh.run())
    eventually(lambda: receiver.posts)
    assert mesh.approve(request, {}).json()["status"] == "completed"
    eventually(lambda: is_idle(mesh))


@pytest.mark.parametrize("written", ["", "not base64: clé"])
def test_without_a_usable_key_nothing_is_sent_until_there_is_one(mesh, receiver, monkeypatch, caplog, written):
    monkeypatch.setenv("HOOK_KEY", written)
    mesh.run()
    eventually(lambda: "$HOOK_KEY is not set, or not base64" in caplog.text)
    assert not receiver.posts
    monkeypatch.setenv("HOOK_KEY", KEY)
    eventually(lambda: receiver.posts)
