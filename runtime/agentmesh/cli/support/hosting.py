"""What `up` and `run` share: a mesh hosted by a thread of its own, which leaves the terminal to the command."""

import asyncio
import logging
import tempfile
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import Any

from agentmesh.cli.support.gateway import Gateway
from agentmesh.cli.support.interrupts import ignore_interrupts, interruptible
from agentmesh.cli.support.loading import load_mesh
from agentmesh.cli.support.output import Output, readable
from agentmesh.cli.support.screen import Failure, err
from agentmesh.local.errors import CannotStart
from agentmesh.local.mesh import LocalMesh
from agentmesh.spec.load import LoadedMesh

Call = Callable[[Coroutine[Any, Any, object]], None]
"""Does the work in the mesh's thread, and waits for it."""


@contextmanager
def hosted(loaded: LoadedMesh, data: Path, **options: Any) -> Iterator[tuple[LocalMesh, Call]]:
    """The mesh is ready within the block, and all its processes have ended after it. `options` go to `LocalMesh`."""
    logging.getLogger("agentmesh.bus").setLevel(logging.ERROR)
    output, stack = Output(), AsyncExitStack()
    with interruptible(), _background_loop() as call:
        try:
            mesh = LocalMesh(loaded, data, output.say, **options)
            with err.status(f"Starting {loaded.mesh.name}"):
                call(stack.enter_async_context(mesh))
                call(mesh.ready())
            output.release()
            yield mesh, call
        except CannotStart as error:
            raise failure_of(error) from None
        finally:
            ignore_interrupts()
            call(stack.aclose())


@contextmanager
def hosted_once(file: Path) -> Iterator[Gateway]:
    """A mesh that keeps nothing."""
    loaded = load_mesh(file)
    with (
        tempfile.TemporaryDirectory(prefix="agentmesh-") as data,
        hosted(loaded, Path(data), sync=False) as (mesh, _),
        Gateway(mesh.url, mesh.token, mesh.approver_token) as gateway,
    ):
        yield gateway


def failure_of(error: CannotStart) -> Failure:
    lines = [f"  {line.plain}" for line in readable(error.output)]
    return Failure("\n".join([f"{error.message}:", *lines]) if lines else error.message)


@contextmanager
def _background_loop() -> Iterator[Call]:
    """One call at a time: a call that was interrupted is canceled, and has ended before the next begins."""
    loop, current = asyncio.new_event_loop(), list[asyncio.Task[Any]]()

    async def alone(work: Coroutine[Any, Any, object]) -> None:
        if current and current[0].cancel():
            await asyncio.wait(current)
        current[:] = [asyncio.create_task(work)]
        await current[0]

    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield lambda work: asyncio.run_coroutine_threadsafe(alone(work), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
