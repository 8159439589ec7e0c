"""A mesh with its fakes, from which a test starts runs."""

from collections.abc import Mapping
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

from agentmesh.routing.check import check
from agentmesh.routing.events import Started
from agentmesh.routing.judge import Circumstances, result_of
from agentmesh.routing.learning import Rate
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin
from agentmesh.spec.load import LoadedMesh, load
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import InvalidMesh, choose
from agentmesh.testing.fakes import Cast, Fake
from agentmesh.testing.journal import Journal, plain
from agentmesh.testing.run import Run
from agentmesh.testing.worker import Narrator, Worker


class Sandbox:
    """`llm_responses` is for handlers that take the model's answer. `rates` holds success rates by (source, target)."""

    def __init__(
        self,
        mesh: Mesh | str | PathLike[str],
        fakes: Mapping[str, Fake] | None = None,
        *,
        llm_responses: Mapping[str, dict[str, Any]] | None = None,
        narration: Mapping[str, Narrator] | None = None,
        rates: Mapping[tuple[str, str], float] | None = None,
    ) -> None:
        loaded = _checked(mesh) if isinstance(mesh, Mesh) else load(Path(mesh))
        self.mesh = loaded.mesh
        fakes, llm_responses, narration, rates = fakes or {}, llm_responses or {}, narration or {}, rates or {}
        self._require(*fakes, *llm_responses, *narration, *(name for route in rates for name in route))
        self._plan = Plan(self.mesh)
        self._cast = Cast(self.mesh, loaded.folder, fakes, llm_responses)
        self._narration = narration
        self._rates: dict[str, dict[str, Rate]] = {}
        for (source, target), ratio in rates.items():
            self._rates.setdefault(source, {})[target] = Rate(ratio, self.mesh.manager.routing.min_samples)
        self._numbers = count(1)

    def run(
        self,
        input: Any = None,
        *,
        agent: str | None = None,
        context: Mapping[str, Any] | None = None,
        session_id: str | None = None,
    ) -> Run:
        """Start a run, at the entry unless `agent` names another start."""
        values = plain(context or {})
        origin = Origin(
            f"run-{next(self._numbers)}", "", self._start(agent), 0, has_values=bool(values), session_id=session_id
        )
        start = Started(result_of({} if input is None else input), result_of(values) if values else None, at=0)
        # Learning never explores here, so that a test has one outcome.
        given = Circumstances(0, values, self._rates, random=lambda: 1.0)
        worker = Worker(Journal(self._plan, origin), self._cast, self._narration, given)
        worker.apply(start)
        return Run(worker)

    def _start(self, agent: str | None) -> str:
        topology = self._plan.topology
        start = agent or topology.entry
        if start is None:
            raise ValueError("the mesh has no entry; name an `agent`")
        self._require(start)
        if start in topology.guarded or start in topology.gates:
            raise ValueError(f"{start} is behind a person or a gate, so no run can start there")
        return start

    def _require(self, *agents: str) -> None:
        for agent in agents:
            if agent not in self.mesh.agents:
                raise ValueError(f"no agent {agent!r}; {choose(agent, self.mesh.agents)}")


def _checked(mesh: Mesh) -> LoadedMesh:
    problems = check(mesh)
    if any(problem.severity == "error" for problem in problems):
        raise InvalidMesh(problems)
    return LoadedMesh(mesh, Path.cwd(), problems)
