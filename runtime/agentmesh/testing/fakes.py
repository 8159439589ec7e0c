"""What answers for each agent in a sandbox: a fake, or else its real handler."""

import asyncio
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from enum import Enum
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Final

from agentmesh.calls import CallFailed, Outcome
from agentmesh.sdk.errors import BadHandler, UnreadablePayload
from agentmesh.sdk.handlers import Handler, as_handler, find_handler
from agentmesh.sdk.threads import awaited
from agentmesh.spec.agent import Kind
from agentmesh.spec.mesh import Mesh
from agentmesh.testing.journal import plain


class Later(Enum):
    LATER = "later"


LATER: Final = Later.LATER
"""The fake of an agent that stays at work until the test answers for it, or its timeout passes."""

type Fake = dict[str, Any] | Callable[..., Any] | Exception | Later | list[Fake]
"""A list holds one fake for each call in a run, and its last one answers all further calls."""


class MissingFake(AssertionError):
    """A run reached something that cannot run in memory."""


class Cast:
    def __init__(
        self, mesh: Mesh, folder: Path, fakes: Mapping[str, Fake], llm_responses: Mapping[str, dict[str, Any]]
    ) -> None:
        self._mesh = mesh
        self._folder = folder
        self._fakes = fakes
        self._llm_responses = llm_responses
        self._handlers: dict[tuple[str, int], Handler] = {}

    def answer(self, agent: str, earlier_calls: int, input: Any, context: dict[str, Any]) -> dict[str, Any] | Later:
        """Raises CallFailed as the agent's sidecar would see it, but lets a test's own mistakes through."""
        with _importing_from(self._folder):
            fake = self._fakes[agent] if agent in self._fakes else self._real(agent)
            if isinstance(fake, list):
                fake = fake[min(earlier_calls, len(fake) - 1)]
            try:
                output = self._play(agent, fake, input, context)
            except AssertionError, BadHandler, CallFailed:
                raise
            except UnreadablePayload as error:
                raise CallFailed(str(error), outcome=Outcome.SERIALIZATION_ERROR) from error
            except Exception as error:
                raise CallFailed(f"{type(error).__name__}: {error}", retryable=True) from error
        return LATER if output is LATER else _as_object(output)

    def _real(self, agent: str) -> Any:
        spec = self._mesh.agents[agent]
        if spec.kind == Kind.HUMAN:
            return LATER
        if not spec.handler:
            raise MissingFake(f"{agent} is a {spec.kind} agent, which cannot run in memory; add it to `fakes`")
        _forget_namesake(spec.handler.partition(":")[0].partition(".")[0], self._folder)
        return find_handler(spec.handler)

    def _play(self, agent: str, fake: Fake, input: Any, context: dict[str, Any]) -> Any:
        if isinstance(fake, Exception):
            raise fake
        if not callable(fake):
            return fake
        # A handler is kept, because it holds a class's instances.
        if (key := (agent, id(fake))) not in self._handlers:
            self._handlers[key] = as_handler(fake, partial(self._llm_response, agent))
        # In a thread, because an async test already has a loop running in this one.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, awaited(self._handlers[key](input, context))).result()

    async def _llm_response(self, agent: str) -> dict[str, Any]:
        if agent not in self._llm_responses:
            raise MissingFake(f"{agent}'s handler takes the model's answer; add one to `llm_responses`")
        return deepcopy(self._llm_responses[agent])


def _as_object(output: Any) -> dict[str, Any]:
    try:
        answer = plain({} if output is None else output)
    except TypeError as error:
        raise CallFailed(f"the answer is not JSON: {error}") from error
    if not isinstance(answer, dict):
        raise CallFailed(f"the answer is {type(output).__name__}, not a JSON object")
    return answer


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def _forget_namesake(package: str, folder: Path) -> None:
    """Two meshes in one test session may each have a module of this name, and each must get its own."""
    ours, loaded = PathFinder.find_spec(package, [str(folder)]), getattr(sys.modules.get(package), "__file__", None)
    if ours and ours.origin and loaded and Path(loaded).resolve() != Path(ours.origin).resolve():
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
