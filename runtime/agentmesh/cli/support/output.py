"""What a local mesh's processes print, made readable: one labelled line each, in place of their JSON."""

import re
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import DecodeError, Struct, json
from rich.text import Text

from agentmesh.cli.support.screen import SHORT_ID, err, text

_LABEL_COLOURS = ("cyan", "magenta", "blue", "green", "bright_cyan", "bright_magenta")
_LEVEL_COLOURS = {"warning": "yellow", "error": "red", "critical": "red"}
_OUR_FRAME = re.compile(
    r'  File "(<frozen |.*/(pkgutil\.py|importlib/\w+\.py|agentmesh/(sdk|local)/\w+\.py)"|.*/concurrent/)'
)
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_HOLD_SECONDS = 10.0


class _LogLine(Struct):
    level: str
    message: str
    run_id: str | None = None
    traceback: str = ""


class Output:
    """It holds back what a quick start prints, because a start that fails says it all once, in its error."""

    def __init__(self) -> None:
        self._held: list[tuple[str, str]] | None = []
        self._made_at = time.monotonic()
        self._lock = threading.RLock()

    def say(self, label: str, line: str) -> None:
        with self._lock:
            if self._held is None:
                _print(label, line)
                return
            self._held.append((label, line))
            if time.monotonic() - self._made_at > _HOLD_SECONDS:
                self.release()

    def release(self) -> None:
        with self._lock:
            held, self._held = self._held or [], None
            for label, line in held:
                _print(label, line)


def readable(lines: Iterable[str]) -> Iterator[Text]:
    """Tracebacks keep the user's own frames only."""
    is_ours = False
    for line, style in (part for whole in lines for part in _parts(whole)):
        is_ours = bool(_OUR_FRAME.match(line)) or (is_ours and line.startswith("    "))
        if not is_ours:
            yield text(_COLOUR_CODE.sub("", line).rstrip("\r").expandtabs(), style)


def _parts(line: str) -> list[tuple[str, str]]:
    try:
        logged = json.decode(line, type=_LogLine)
    except DecodeError, RecursionError:
        return [(line, "")]
    message = f"{logged.message} (run {logged.run_id[:SHORT_ID]})" if logged.run_id else logged.message
    return [(message, _LEVEL_COLOURS.get(logged.level, "")), *((row, "dim") for row in logged.traceback.splitlines())]


def _print(label: str, line: str) -> None:
    name = label.replace(".0.", ".").removesuffix(".agent")
    colour = _LABEL_COLOURS[zlib.crc32(name.partition(".")[0].encode()) % len(_LABEL_COLOURS)]
    for shown in readable([line]):
        # The terminal may be gone, and the mesh must still stop in order.
        with suppress(OSError, SystemExit):
            err.print(Text.assemble((time.strftime("%X "), "dim"), (f"{name} | ", colour), shown), soft_wrap=True)
