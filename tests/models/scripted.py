"""A chat completions server that says what a test tells it to, and remembers what it was asked."""

import json
import threading
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-4f9a1c7e2b8d4a6f9c3e"
INPUT_TOKENS, OUTPUT_TOKENS = 11, 7


@dataclass
class Http:
    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


def completion(content=None, finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    return Http(200, {"choices": [choice | {"finish_reason": finish_reason}], "usage": usage})


def tool_call(name, arguments):
    function = {"name": name, "arguments": _text(arguments)}
    return completion(None, "tool_calls", tool_calls=[{"id": f"call-{name}", "type": "function", "function": function}])


def error(status, message, headers=None, **fields):
    return Http(status, {"error": {"message": message, **fields}}, headers or {})


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


class Script:
    """One model's answers, in order: text, an object to send as JSON, an `Http`, or a function that gives one."""

    def __init__(self):
        self.answers = deque()
        self.requests = []
        self.headers = []

    def says(self, *answers):
        self.answers.extend(answers)
        return self

    def prompt(self, index=-1):
        return "\n".join(message["content"] or "" for message in self.requests[index]["messages"])

    def respond(self, request, headers):
        self.requests.append(request)
        self.headers.append(headers)
        answer = self.answers.popleft() if self.answers else error(400, "the script has run out")
        answer = answer() if callable(answer) else answer
        return answer if isinstance(answer, Http) else completion(_text(answer))


class ScriptedServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scripts = defaultdict(Script)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = self.server.scripts[request.get("model")].respond(request, self.headers)
        body = _text(answer.body).encode()
        with suppress(ConnectionError):  # Some tests kill the caller in mid-call.
            self.send_response(answer.status)
            for name, value in {"content-type": "application/json", **answer.headers}.items():
                self.send_header(name, value)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
