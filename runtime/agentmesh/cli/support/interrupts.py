"""Ctrl-C, SIGTERM and a closed terminal all end a command in the same way, and none can cut its clean-up short."""

import signal
from collections.abc import Callable
from typing import Any


def interrupt_once() -> None:
    """The first such signal raises KeyboardInterrupt. Later ones do nothing."""

    def interrupt(*_: object) -> None:
        ignore_interrupts()
        raise KeyboardInterrupt

    _handle(interrupt)


def ignore_interrupts() -> None:
    # Not SIG_IGN, which processes that we start would inherit.
    _handle(lambda *_: None)


def _handle(handler: Callable[..., Any]) -> None:
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for how in (signal.SIGINT, signal.SIGTERM, *([] if is_under_nohup else [signal.SIGHUP])):
        signal.signal(how, handler)
