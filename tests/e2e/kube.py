"""kubectl and helm, as a user would run them."""

import base64
import json
import re
import secrets
import subprocess
import time
from contextlib import contextmanager

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


class CommandFailed(Exception):
    pass


def run(*command, stdin=None):
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise CommandFailed(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def eventually(look, seconds=90, pause=0.3):
    """Polls until `look` returns something true."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if found := look():
                return found
        except (CommandFailed, LookupError) as error:
            found = error
        assert time.monotonic() < deadline, f"after {seconds} s: {found!r}"
        time.sleep(pause)


class Namespace:
    """A new namespace that admits only restricted pods."""

    def __init__(self):
        self.name = f"agentmesh-e2e-{secrets.token_hex(3)}"
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name, "labels": RESTRICTED}})

    def __call__(self, *arguments, stdin=None):
        return run("kubectl", "-n", self.name, *arguments, stdin=stdin)

    def delete(self):
        self("delete", "namespace", self.name, "--wait=false", "--ignore-not-found")

    def apply(self, *objects):
        return self("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def get(self, *what):
        found = json.loads(self("get", *what, "-o", "json"))
        return found.get("items", found)

    def exists(self, what):
        return bool(self("get", what, "--ignore-not-found", "-o", "name"))

    def patch(self, what, **fields):
        self("patch", what, "--type=merge", "-p", json.dumps(fields))

    def secret(self, name):
        return {key: base64.b64decode(value).decode() for key, value in self.get("secret", name)["data"].items()}

    def condition(self, what):
        """The true condition, once it describes the object's present generation."""
        found = self.get(what)
        current = [
            c for c in found["status"]["conditions"] if c["observedGeneration"] == found["metadata"]["generation"]
        ]
        return {c["status"]: c for c in current}["True"]

    def becomes(self, what, state, seconds=90):
        """`state` is a condition's type or its reason."""

        def look():
            condition = self.condition(what)
            if state not in (condition["type"], condition["reason"]):
                raise LookupError(condition)
            return condition

        return eventually(look, seconds)

    def pods(self, selector):
        """Those that are not on their way out."""
        return [pod for pod in self.get("pods", "-l", selector) if "deletionTimestamp" not in pod["metadata"]]

    def versions(self, kinds, field="resourceVersion"):
        return {f"{o['kind']}/{o['metadata']['name']}": o["metadata"][field] for o in self.get(kinds)}

    @contextmanager
    def forward(self, target, port):
        command = ["kubectl", "-n", self.name, "port-forward", target, f":{port}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
            try:
                yield re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
            finally:
                process.terminate()

    def describe(self):
        return self("get", "agentmesh-all,pods", "-o", "wide") + self("get", "events", "--field-selector=type=Warning")
