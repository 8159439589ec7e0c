"""What answers for each agent in a sandbox: a fake, or else its real handler."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from enum import Enum
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Final, TypeAlias

from agentmesh.spec.agent import Kind
from agentmesh.spec.mesh import Mesh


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

    def answer(self, agent: str, earlier_calls: int, input: Any, context: dict[str, Any]) -> Any:
        """The agent's output, or LATER. Raises what the agent raises."""
        fake = self._fakes[agent] if agent in self._fakes else self._real(agent)
        if isinstance(fake, list):
            fake = fake[min(earlier_calls, len(fake) - 1)]
        if isinstance(fake, Exception):
            raise fake
        return self._call(agent, fake, input, context) if callable(fake) else fake

    def _real(self, agent: str) -> Fake:
        spec = self._mesh.agents[agent]
        if spec.kind == Kind.HUMAN:
            return LATER
        if not spec.handler:
            raise MissingFake(f"{agent} is a {spec.kind} agent, which cannot run in memory; add it to `fakes`")
        sys.path.insert(0, str(self._folder))
        try:
            handler: Fake = resolve_name(spec.handler)
        except (ImportError, AttributeError) as error:
            raise MissingFake(f"{agent}: cannot load {spec.handler} ({error}); mend it, or add a fake") from error
        finally:
            sys.path.remove(str(self._folder))
        return handler

    def _call(self, agent: str, handler: Callable[..., Any], *arguments: Any) -> Any:
        if len(inspect.signature(handler).parameters) == 3:
            if agent not in self._llm_responses:
                raise MissingFake(f"{agent}'s handler takes the model's answer; add one to `llm_responses`")
            arguments = (dict(self._llm_responses[agent]), *arguments)
        output = handler(*arguments)
        if not inspect.iscoroutine(output):
            return output
        # In a thread, because an async test already has a loop running in this one.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, output).result()
