"""How our long-running processes begin and end. They log lines of JSON."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any

import uvloop
from msgspec import json

_LOGGED_FIELDS = ("run_id", "step", "outcome", "traceback")


class Stop:
    """SIGTERM asks for the work in progress to be finished. SIGINT asks to hurry: it is taken up again later."""

    def __init__(self) -> None:
        self.asked = asyncio.Event()
        self.hurry = asyncio.Event()

    def now(self) -> None:
        self.asked.set()
        self.hurry.set()


class _JsonLines(logging.Formatter):
    def __init__(self, labels: dict[str, str]) -> None:
        super().__init__()
        self._labels = labels

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": record.created,
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **self._labels,
        }
        line |= {name: getattr(record, name) for name in _LOGGED_FIELDS if hasattr(record, name)}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.encode(line).decode()


def run_process(main: Callable[[Stop], Coroutine[Any, Any, None]], **labels: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines(labels))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("agentmesh").setLevel(logging.INFO)
    # A step makes many short-lived objects and few cycles: collecting less often saves a tenth of its CPU.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)

    async def until_stopped() -> None:
        stop, loop = Stop(), asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, stop.asked.set)
        loop.add_signal_handler(signal.SIGINT, stop.now)
        await main(stop)

    uvloop.run(until_stopped())
