"""Options and arguments that several commands take, and the codes that they exit with."""

import functools
import shlex
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import click

lazy from agentmesh.payloads import MAX_BODY_BYTES, BadJson, read_json

Command = Callable[..., None]


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    WAITING = 3
    INTERRUPTED = 130

    @classmethod
    def after(cls, status: str) -> Exit:
        """For a run's status, or a send's outcome."""
        if status == "waiting":
            return cls.WAITING
        return cls.OK if status in ("completed", "delivered", "running") else cls.FAILED


class Target(NamedTuple):
    """What the user said about which mesh is meant."""

    url: str | None = None
    token: str | None = None
    approver_token: str | None = None
    data: Path | None = None
    mesh: str | None = None
    namespace: str | None = None
    kube_context: str | None = None

    def command(self, *words: str) -> str:
        """Another command for the same mesh, to suggest. It leaves the tokens out."""
        flags = {"--url": self.url, "--data": self.data, "--mesh": self.mesh}
        flags |= {"-n": self.namespace, "--context": self.kube_context}
        given = [word for flag, value in flags.items() if value for word in (flag, str(value))]
        return shlex.join(["agentmesh", *words, *given])


_TARGET_OPTIONS = (
    click.option("--mesh", metavar="NAME", help="The mesh: one that is up here, or else one in the cluster."),
    click.option("--namespace", "-n", metavar="NAME", help="Its namespace in the cluster."),
    click.option("--context", "kube_context", metavar="NAME", help="The kubeconfig context of that cluster."),
    click.option("--data", type=click.Path(path_type=Path), help="The folder that was given to `up --data`."),
    click.option("--url", metavar="URL", help="A gateway's address.  [env: AGENTMESH_URL]"),
    click.option("--token", metavar="TOKEN", help="Its token.  [env: AGENTMESH_TOKEN]"),
    click.option("--approver-token", metavar="TOKEN", help="Its approver token.  [env: AGENTMESH_APPROVER_TOKEN]"),
)


def targeted(command: Command) -> Command:
    """Adds the options that pick a running mesh, and gives them to the command as `target`."""

    @functools.wraps(command)
    def with_target(**arguments: Any) -> None:
        target = Target(*(arguments.pop(name) for name in Target._fields))
        command(target=target, **arguments)

    for option in reversed(_TARGET_OPTIONS):
        option(with_target)
    return with_target


def request_options(command: Command) -> Command:
    """What a run, a send and a publish have in common."""
    session = click.option("--session", "session_id", metavar="ID", help="The session that it belongs to.")
    idempotency = click.option("--idempotency-key", metavar="KEY", help="A repeat with it gets the first result.")
    return session(idempotency(command))


class Json(click.ParamType[Any]):
    """JSON text, `@FILE`, or `-` for standard input."""

    name = "json"

    def __init__(self, *, must_be_object: bool = False) -> None:
        self._must_be_object = must_be_object

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if ctx and ctx.resilient_parsing:
            return None
        is_inline = value != "-" and not value.startswith("@")
        what = repr(value[:100]) if is_inline else "standard input" if value == "-" else value[1:]
        try:
            data = value.encode(errors="surrogateescape") if is_inline else _read(value, MAX_BODY_BYTES + 1)
            if len(data) > MAX_BODY_BYTES:
                self.fail(f"{what} is too large: a payload may take 32 MiB", param, ctx)
            parsed = read_json(data.decode("utf-8-sig").encode())
        except OSError as error:
            self.fail(f"cannot read {what} ({error.strerror})", param, ctx)
        except UnicodeError:
            self.fail(f"{what} is not UTF-8; save it as UTF-8", param, ctx)
        except BadJson as error:
            self.fail(f"""{what} {error}; write it as '{{"text": "hello"}}', or give @FILE""", param, ctx)
        if self._must_be_object and not isinstance(parsed, dict):
            self.fail(f"""{what} must be an object, as in '{{"name": "value"}}'""", param, ctx)
        return parsed


def _read(source: str, most_bytes: int) -> bytes:
    with click.open_file(str(Path(source.removeprefix("@")).expanduser()), "rb") as file:
        return bytes(file.read(most_bytes))


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
run_argument = click.argument("run")
no_wait_option = click.option("--no-wait", is_flag=True, help="Return once it is accepted.")
