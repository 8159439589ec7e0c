"""What answers for each agent in a sandbox: a fake, or else its real handler."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import Enum
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Final, TypeAlias

from agentmesh.calls import CallFailed
from agentmesh.spec.agent import Kind
from agentmesh.spec.mesh import Mesh
from agentmesh.testing.journal import plain


class Later(Enum):
    LATER = "later"


LATER: Final = Later.LATER
"""The fake of an agent that stays at work until the test answers for it, or its timeout passes."""

Fake: TypeAlias = "dict[str, Any] | Callable[..., Any] | Exception | Later | list[Fake]"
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

    def answer(self, agent: str, earlier_calls: int, input: Any, context: dict[str, Any]) -> dict[str, Any] | Later:
        """Raises CallFailed as the agent's sidecar would see it, but lets a test's own assertions through."""
        with _importing_from(self._folder):
            fake = self._fakes[agent] if agent in self._fakes else self._real(agent)
            if isinstance(fake, list):
                fake = fake[min(earlier_calls, len(fake) - 1)]
            try:
                output = self._play(agent, fake, input, context)
            except (AssertionError, CallFailed):
                raise
            except Exception as error:
                raise CallFailed(f"{type(error).__name__}: {error}", retryable=True) from error
        return LATER if output is LATER else _as_object(output)

    def _real(self, agent: str) -> Fake:
        spec = self._mesh.agents[agent]
        if spec.kind == Kind.HUMAN:
            return LATER
        if not spec.handler:
            raise MissingFake(f"{agent} is a {spec.kind} agent, which cannot run in memory; add it to `fakes`")
        _forget_namesake(spec.handler.partition(":")[0].partition(".")[0], self._folder)
        try:
            handler: Fake = resolve_name(spec.handler)
        except (ImportError, AttributeError) as error:
            raise MissingFake(f"{agent}: cannot load {spec.handler} ({error}); mend it, or add a fake") from error
        return handler

    def _play(self, agent: str, fake: Fake, *arguments: Any) -> Any:
        if isinstance(fake, Exception):
            raise fake
        if not callable(fake):
            return fake
        if len(inspect.signature(fake).parameters) == 3:
            if agent not in self._llm_responses:
                raise MissingFake(f"{agent}'s handler takes the model's answer; add one to `llm_responses`")
            arguments = (plain(self._llm_responses[agent]), *arguments)
        output = fake(*arguments)
        if not inspect.iscoroutine(output):
            return output
        # In a thread, because an async test already has a loop running in this one.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, output).result()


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
