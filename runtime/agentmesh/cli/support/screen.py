"""What reaches the terminal. Text from a mesh is only ever shown: never read as markup, and never as an escape code."""

import json
import os
import re
import sys
import time
from collections.abc import Iterable
from typing import Any, TextIO

import click
import msgspec
from rich.console import Console, RenderableType
from rich.highlighter import JSONHighlighter
from rich.table import Table
from rich.text import Text

SHORT_ID = 8
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"completed": "green", "delivered": "green", "running": "cyan", "waiting": "yellow", "canceled": "magenta"}
_UNWRAPPED = 100_000


def _console(stream: TextIO) -> Console:
    """In a pipe, a row is one line however long."""
    width = None if stream.isatty() else _UNWRAPPED
    return Console(stderr=stream is sys.stderr, width=width, markup=False, emoji=False, highlight=False)


out, err = _console(sys.stdout), _console(sys.stderr)


class Failure(click.ClickException):
    """Ends the command with a message, which may quote what a mesh or a process said."""

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(map(plain, message.split("\n"))))


def plain(value: object) -> str:
    """On one line, with control characters spelt out as JSON spells them."""
    return _UNSAFE.sub(lambda match: json.dumps(match[0])[1:-1].replace("\x7f", r"\u007f"), str(value))


def text(value: object, style: str = "") -> Text:
    return Text(plain(value), style)


def status(name: str) -> Text:
    return text(name, colour_of(name))


def colour_of(status: str) -> str:
    return _COLOURS.get(status, "red")


def show(*parts: RenderableType, on: Console = out) -> None:
    """Each part on lines of its own, without the spaces that pad a table."""
    with on.capture() as captured:
        for part in parts:
            on.print(part, soft_wrap=isinstance(part, Text | str))
    lines = "".join(f"{line.rstrip(' ')}\n" for line in captured.get().split("\n")[:-1])
    click.echo(lines.encode(on.encoding, "replace"), nl=False, err=on.stderr)


def hint(message: str) -> None:
    """Beside the output proper, so that a pipe does not get it."""
    show(text(message, "dim"), on=err)


def show_json(value: Any) -> None:
    if out.is_terminal:
        show(json_text(value))
    else:
        click.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def json_text(value: Any) -> Text:
    lines = json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False).split("\n")
    shown = Text("\n".join(map(plain, lines)))
    return JSONHighlighter()(shown) if len(shown) < _UNWRAPPED else shown


def excerpt(value: Any, limit: int = 100) -> str:
    whole = json.dumps(value, ensure_ascii=False)
    return whole if len(whole) <= limit else f"{whole[: limit - 1]}…"


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    """Only the last column is folded to fit."""
    *fixed, last = headings
    made = Table(box=None, pad_edge=False, header_style="dim", show_header=any([*fixed, last]))
    for heading in fixed:
        made.add_column(heading.upper(), no_wrap=True)
    made.add_column(last.upper(), overflow="fold")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return made


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s" if seconds >= 1 else f"{max(seconds, 0) * 1000:.0f} ms"


def ago(moment: float) -> str:
    seconds = time.time() - moment
    return f"{duration(round(seconds))} ago".replace(".0 ", " ") if seconds >= 1 else "just now"


def has_a_person() -> bool:
    return os.isatty(0) and sys.stderr.isatty()
