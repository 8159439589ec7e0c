"""One run in a sandbox. After each thing that a test does to it, it goes as far as it can without time passing."""

from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from pydantic import TypeAdapter

from agentmesh.calls import CallFailed, Outcome
from agentmesh.routing.entries import Ask, Dispatch, Entry
from agentmesh.routing.events import Canceled, Event, Failed, Finished, Retried
from agentmesh.routing.inputs import context_for, input_for
from agentmesh.routing.judge import Circumstances, answer_problems, judge, judge_narration, judge_router
from agentmesh.routing.state import Status, Step
from agentmesh.spec.fields import Duration
from agentmesh.spec.problems import choose
from agentmesh.testing.fakes import LATER, Cast, Later
from agentmesh.testing.journal import Journal, plain

Narrator = Sequence[str] | Callable[[dict[str, Any]], Sequence[str]] | Later
"""The agents that narration adds, or a function from the yields to them. LATER takes `{"targets": [...]}`."""


@dataclass(frozen=True)
class Call:
    """One time that an agent was given work. A step that is tried again makes several."""

    agent: str
    input: Any
    context: dict[str, Any]


class Run:
    def __init__(
        self, journal: Journal, start: Event, cast: Cast, narration: Mapping[str, Narrator], given: Circumstances
    ) -> None:
        self.calls: list[Call] = []
        self.journal = journal
        self._cast = cast
        self._narration = narration
        self._given = given
        self._call_counts: Counter[str] = Counter()
        self._go(start)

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
        self._go(replace(self._judge(step, plain(output)), by=by))

    def fail(self, agent: str, error: str, *, outcome: Outcome = Outcome.HANDLER_ERROR, index: int = 0) -> None:
        """End a pending step as failed for good."""
        self._go(Failed(self._pending_step(agent, index).id, outcome, error, at=self.journal.now))

    def wait(self, duration: float | str) -> None:
        """Let time pass: seconds, or text such as `2d`. Timeouts fall due in their order."""
        until = self.journal.now + TypeAdapter(Duration).validate_python(duration)
        while due := self.journal.tick(until):
            self._go(due)

    def cancel(self, reason: str = "") -> None:
        if not self._go(Canceled(reason, at=self.journal.now)):
            raise ValueError(f"the run cannot be canceled: it is {self.status}")

    def retry(self) -> None:
        """Make a failed run's failed steps again."""
        if not self._go(Retried(at=self.journal.now)):
            raise ValueError(f"only a failed run with a failed step and steps to spare can be retried: {self!r}")

    def __repr__(self) -> str:
        return f"<Run {self.status}: called {self.called}, pending {self.pending}, error {self.error!r}>"

    def _pending_step(self, agent: str, index: int) -> Step:
        try:
            return [step for step in self.journal.state.active.values() if step.agent == agent][index]
        except IndexError:
            raise ValueError(f"{agent} has no such step to answer: {self!r}") from None

    def _go(self, event: Event) -> bool:
        """Apply the event, then serve the steps that follow in the order made. False if it did not apply."""
        first = self.journal.append(event)
        entries = deque([first] if first else [])
        while entries:
            for effect in entries.popleft().effects:
                answer = self._serve(effect.step) if isinstance(effect, Dispatch | Ask) else None
                if answer and (entry := self.journal.append(answer)):
                    entries.append(entry)
        return first is not None

    def _serve(self, step: Step) -> Event | None:
        if step.narration:
            return self._narrate(step)
        journal, spec = self.journal, self.journal.plan.agent(step.agent).spec
        attempt = 0
        while True:
            attempt += 1
            try:
                output = self._call(step, attempt)
            except CallFailed as error:
                if not error.retryable or attempt > spec.retries:
                    return Failed(step.id, error.outcome, str(error), attempts=attempt, at=journal.now)
            else:
                break
        if output is not LATER:
            return replace(self._judge(step, output), attempts=attempt)
        if not spec.agent_type:
            overdue = f"no answer within the timeout of {spec.timeout_seconds:g} s"
            journal.schedule(Failed(step.id, Outcome.TIMEOUT, overdue, at=journal.now + spec.timeout_seconds))
        return None

    def _call(self, step: Step, attempt: int) -> Any:
        origin, results = self.journal.state.origin, self.journal.results
        given = (input_for(step, results), context_for(origin, step, results, attempt))
        self.calls.append(Call(step.agent, *plain(given)))
        self._call_counts[step.agent] += 1
        try:
            output = self._cast.answer(step.agent, self._call_counts[step.agent] - 1, *plain(given))
        except (AssertionError, CallFailed):
            raise
        except Exception as error:
            raise CallFailed(f"{type(error).__name__}: {error}", retryable=True) from error
        if output is not LATER and not isinstance(output, dict):
            raise CallFailed(f"the answer is {type(output).__name__}, not a JSON object")
        return output if output is LATER else plain(output)

    def _judge(self, step: Step, output: dict[str, Any]) -> Finished:
        plan, origin = self.journal.plan, self.journal.state.origin
        given = self._given._replace(now=self.journal.now)
        if step.narration:
            return self._judge_narration(step, output["targets"])
        if plan.agent(step.agent).spec.router and not step.escalation:
            return judge_router(plan, origin, step, output.get("agent_id"), output.get("message", ""), given)
        return judge(plan, origin, step, output, given)

    def _narrate(self, step: Step) -> Finished | None:
        assert step.narration
        narrator = self._narration.get(step.agent, ())
        yields = plain(self.journal.results[step.narration.result.step].handed_on)
        if isinstance(narrator, Later):
            return None
        return self._judge_narration(step, narrator(yields) if callable(narrator) else narrator)

    def _judge_narration(self, step: Step, targets: Sequence[str]) -> Finished:
        if refused := set(targets).difference(self.journal.plan.topology.narration_targets(step.agent)):
            raise ValueError(f"narration of {step.agent} cannot add {sorted(refused)}: unknown, guarded or itself")
        return judge_narration(step, targets, "", self.journal.now)
