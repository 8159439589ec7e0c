"""A person's answer to a request: from `NAME=VALUE` words, or asked for one yield at a time."""

import getpass
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import click
from rich.text import Text

from agentmesh.cli.support.screen import err, excerpt, json_text, plain, show, text
from agentmesh.payloads import BadJson, read_json
from agentmesh.routing.values import type_of
from agentmesh.sdk.client import Client
from agentmesh.sdk.errors import MeshError
from agentmesh.service.messages import Approval

Schema = dict[str, Any]
_BOOLEANS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


def user_name() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "unnamed"


def yields_from(words: Iterable[str], request: Approval) -> dict[str, Any]:
    fields, yields = request.schema["properties"], {}
    for word in words:
        name, has_value, typed = word.partition("=")
        if not has_value:
            raise click.UsageError(f"{word[:100]!r} is not NAME=VALUE; {usage_of(request)}")
        try:
            yields[name] = value_from(typed, fields.get(name, {}))
        except ValueError as error:
            raise click.UsageError(f"{plain(name)}: {error}") from None
    return yields


def usage_of(request: Approval) -> str:
    words = " ".join(f"{name}=<{_expected(field)}>" for name, field in request.schema["properties"].items())
    return plain(f"answer with {words or '--yields {}'}")


def value_from(typed: str, field: Schema) -> Any:
    """Raises ValueError. Whether the value fits the rest of the schema is for the mesh to say."""
    kind, word = field.get("type"), typed.strip().lower()
    value: Any = typed
    if kind == "boolean":
        value = _BOOLEANS.get(word, typed)
    elif kind != "string":
        with suppress(BadJson):
            value = read_json(typed.encode(errors="replace"))
    if kind is None and "enum" not in field and value == typed and word in _BOOLEANS:
        # As text, a "no" would make a condition true.
        raise ValueError(f'{typed!r} could be text or a boolean; write true or false, or "{typed}" in double quotes')
    is_mistyped = isinstance(kind, str) and type_of(value) != kind.replace("integer", "number")
    if is_mistyped or value not in field.get("enum", [value]):
        raise ValueError(f"{typed[:100]!r} will not do; give {plain(_expected(field))}")
    return value


def ask(approver: Client, request: Approval, by: str) -> str:
    """Show the request, and ask until the mesh takes an answer. Gives the run's status."""
    title = Text.assemble("\n", text(request.agent, "bold yellow"), (" is asked", "bold yellow"))
    show(title + text(f": {request.description}" if request.description else ""), json_text(request.input), on=err)
    while True:
        try:
            return approver.answer_approval(request.id, _fill(request.schema), by=by)
        except MeshError as error:
            if error.http_status != 422:
                raise
            show(text(error, "red"), on=err)


def _fill(schema: Schema) -> dict[str, Any]:
    if not schema["properties"]:
        _read_line(Text("Press Enter to let it go on, or Ctrl-C to leave it "))
    yields = {}
    for name, field in schema["properties"].items():
        is_required = name in schema["required"]
        prompt = text(name, "bold") + text(f" ({_expected(field)}{'' if is_required else ', or nothing'}): ")
        while name not in yields and ((typed := _read_line(prompt)) or is_required):
            try:
                yields[name] = value_from(typed, field)
            except ValueError as error:
                show(text(error, "red"), on=err)
    return yields


def _read_line(prompt: Text) -> str:
    try:
        return err.input(prompt)
    except EOFError, KeyboardInterrupt:
        err.print()
        raise KeyboardInterrupt from None


def _expected(field: Schema) -> str:
    if "enum" in field:
        return "|".join(choice if isinstance(choice, str) else excerpt(choice) for choice in field["enum"])
    words = {"boolean": "yes|no", "string": "text", "array": "JSON array", "object": "JSON object", "None": "JSON"}
    return words.get(str(field.get("type")), str(field.get("type")))
