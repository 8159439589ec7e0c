"""One run in a sandbox. After each thing that a test does to it, it goes as far as it can without time passing."""

from typing import Any

from msgspec.structs import replace
from pydantic import TypeAdapter

from agentmesh.calls import Outcome
from agentmesh.routing.entries import Entry
from agentmesh.routing.events import Canceled, Failed, Retried
from agentmesh.routing.judge import answer_problems
from agentmesh.routing.state import Status, Step
from agentmesh.spec.fields import Duration
from agentmesh.spec.problems import choose
from agentmesh.testing.journal import plain
from agentmesh.testing.worker import Call, Worker


class Run:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.journal = worker.journal
        self.calls: list[Call] = worker.calls

    @property
    def status(self) -> Status:
        return self.journal.state.status

    @property
    def reply(self) -> dict[str, Any] | None:
        """None until it is ready."""
        return self.journal.yields(self.journal.state.reply) if self.journal.state.replied else None

    @property
    def result(self) -> dict[str, Any]:
        return self.journal.yields(self.journal.state.result)

    @property
    def error(self) -> str | None:
        return self.journal.state.error

    @property
    def called(self) -> list[str]:
        """The agent of each call, in order."""
        return [call.agent for call in self.calls]

    @property
    def pending(self) -> list[str]:
        """The people and agents that have work and have not answered."""
        return [step.agent for step in self.journal.state.active.values()]

    @property
    def log(self) -> list[Entry]:
        """Each event, with all that was decided because of it."""
        return self.journal.entries

    def inputs(self, agent: str) -> list[Any]:
        """What the agent was given at each of its calls."""
        if agent not in self.journal.plan.mesh.agents:
            raise ValueError(f"no agent {agent!r}; {choose(agent, self.journal.plan.mesh.agents)}")
        return [call.input for call in self.calls if call.agent == agent]

    def answer(self, agent: str, output: dict[str, Any], *, by: str | None = None, index: int = 0) -> None:
        """Answer for a person, or for a LATER agent. `index` picks among its pending steps, oldest first."""
        plan, step = self.journal.plan, self._pending_step(agent, index)
        if agent in plan.topology.humans and (
            problems := answer_problems(plan, self.journal.state.origin, step, plain(output))
        ):
            raise ValueError(f"{agent}'s answer is refused: {'; '.join(problems)}")
        self._worker.apply(replace(self._worker.judge(step, plain(output)), by=by))

    def fail(self, agent: str, error: str, *, outcome: Outcome = Outcome.HANDLER_ERROR, index: int = 0) -> None:
        """End a pending step as failed for good."""
        self._worker.apply(Failed(self._pending_step(agent, index).id, outcome, error, at=self.journal.now))

    def wait(self, duration: float | str) -> None:
        """Let time pass: seconds, or text such as `2d`. Timeouts fall due in their order."""
        until = self.journal.now + TypeAdapter(Duration).validate_python(duration)
        while due := self.journal.tick(until):
            self._worker.apply(due)

    def cancel(self, reason: str = "") -> None:
        if not self._worker.apply(Canceled(reason, at=self.journal.now)):
            raise ValueError(f"the run cannot be canceled: it is {self.status}")

    def retry(self) -> None:
        """Make a failed run's failed steps again."""
        if not self._worker.apply(Retried(at=self.journal.now)):
            raise ValueError(f"only a failed run with a failed step and steps to spare can be retried: {self!r}")

    def __repr__(self) -> str:
        return f"<Run {self.status}: called {self.called}, pending {self.pending}, error {self.error!r}>"

    def _pending_step(self, agent: str, index: int) -> Step:
        try:
            return [step for step in self.journal.state.active.values() if step.agent == agent][index]
        except IndexError:
            raise ValueError(f"{agent} has no such step to answer: {self!r}") from None
