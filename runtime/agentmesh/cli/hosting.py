"""What `up` and `run` share: load a mesh, host it, and stop cleanly on Ctrl-C."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import click

from agentmesh.local.errors import CannotStart
from agentmesh.spec.load import LoadedMesh, load
from agentmesh.spec.problems import InvalidMesh

T = TypeVar("T")


def host(file: Path, work: Callable[[LoadedMesh], Coroutine[Any, Any, T]]) -> T | None:
    """None if it was interrupted."""
    logging.getLogger("agentmesh.bus").setLevel(logging.ERROR)
    try:
        loaded = load(file)
        for warning in loaded.warnings:
            click.echo(str(warning), err=True)
        return asyncio.run(_until_interrupted(work(loaded)))
    except (InvalidMesh, CannotStart) as error:
        raise click.ClickException(str(error)) from None


def print_line(label: str, line: str) -> None:
    click.echo(f"{click.style(label, dim=True)}  {line}", err=True)


async def _until_interrupted(work: Coroutine[Any, Any, T]) -> T | None:
    task = asyncio.create_task(work)

    def interrupt() -> None:
        # Only once: a second Ctrl-C must not cut the clean-up short.
        if not task.cancelling():
            task.cancel()

    for how in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(how, interrupt)
    await asyncio.wait([task])
    return None if task.cancelled() else task.result()
