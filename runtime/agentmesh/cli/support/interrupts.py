"""Ctrl-C, SIGTERM and a closed terminal all end a command in the same way, and none can cut its clean-up short."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interruptible() -> Iterator[None]:
    """Within the block, the first such signal raises KeyboardInterrupt, and later ones do nothing."""

    def interrupt(*_: object) -> None:
        ignore_interrupts()
        raise KeyboardInterrupt

    before = _handle(interrupt)
    try:
        yield
    finally:
        for how, handler in before.items():
            signal.signal(how, handler)


def ignore_interrupts() -> None:
    # Not SIG_IGN, which processes that we start would inherit.
    _handle(lambda *_: None)


def _handle(handler: Callable[..., Any]) -> dict[signal.Signals, Any]:
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    signals = (signal.SIGINT, signal.SIGTERM, *([] if is_under_nohup else [signal.SIGHUP]))
    return {how: signal.signal(how, handler) for how in signals}
