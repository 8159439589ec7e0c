"""Does in memory what the sidecars do: takes each step, calls its agent, and records the answer."""

from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from msgspec.structs import replace

from agentmesh.calls import CallFailed, Outcome
from agentmesh.routing.entries import Ask, Dispatch
from agentmesh.routing.events import Event, Failed, Finished
from agentmesh.routing.inputs import context_for, input_for
from agentmesh.routing.judge import Circumstances, judge, judge_narration, judge_router
from agentmesh.routing.state import Step
from agentmesh.testing.fakes import Cast, Later
from agentmesh.testing.journal import Journal, plain

Narrator = Sequence[str] | Callable[[dict[str, Any]], Sequence[str]] | Later
"""The agents that narration adds, or a function from the yields to them. LATER takes `{"targets": [...]}`."""


@dataclass(frozen=True)
class Call:
    """One time that an agent was given work. A step that is tried again makes several."""

    agent: str
    input: Any
    context: dict[str, Any]


class Worker:
    def __init__(self, journal: Journal, cast: Cast, narration: Mapping[str, Narrator], given: Circumstances) -> None:
        self.journal = journal
        self.calls: list[Call] = []
        self._cast = cast
        self._narration = narration
        self._given = given
        self._call_counts: Counter[str] = Counter()

    def apply(self, event: Event) -> bool:
        """Record the event, then serve the steps that follow in the order made. False if it did not apply."""
        first = self.journal.append(event)
        entries = deque([first] if first else [])
        while entries:
            for effect in entries.popleft().effects:
                answer = self._serve(effect.step) if isinstance(effect, Dispatch | Ask) else None
                if answer and (entry := self.journal.append(answer)):
                    entries.append(entry)
        return first is not None

    def judge(self, step: Step, output: dict[str, Any]) -> Finished:
        plan, origin = self.journal.plan, self.journal.state.origin
        given = self._given._replace(now=self.journal.now)
        if step.narration:
            if refused := set(output["targets"]).difference(plan.topology.narration_targets(step.agent)):
                raise ValueError(f"narration of {step.agent} cannot add {sorted(refused)}: unknown, guarded or itself")
            return judge_narration(step, output["targets"], "", given.now)
        if plan.agent(step.agent).spec.router and not step.escalation:
            return judge_router(plan, origin, step, output.get("agent_id"), output.get("message", ""), given)
        return judge(plan, origin, step, output, given)

    def _serve(self, step: Step) -> Event | None:
        """None if the step is left for the test to answer."""
        spec, now = self.journal.plan.agent(step.agent).spec, self.journal.now
        for attempt in count(1):
            try:
                output = self._narrate(step) if step.narration else self._call(step, attempt)
                break
            except CallFailed as error:
                if not error.retryable or attempt > spec.retries:
                    return Failed(step.id, error.outcome, str(error), attempts=attempt, at=now)
        if not isinstance(output, Later):
            return replace(self.judge(step, output), attempts=attempt)
        if not spec.agent_type:
            overdue = f"no answer within the timeout of {spec.timeout_seconds:g} s"
            self.journal.schedule(Failed(step.id, Outcome.TIMEOUT, overdue, at=now + spec.timeout_seconds))
        return None

    def _call(self, step: Step, attempt: int) -> dict[str, Any] | Later:
        origin, results = self.journal.state.origin, self.journal.results
        given = (input_for(step, results), context_for(origin, step, results, attempt))
        self.calls.append(Call(step.agent, *plain(given)))
        self._call_counts[step.agent] += 1
        return self._cast.answer(step.agent, self._call_counts[step.agent] - 1, *plain(given))

    def _narrate(self, step: Step) -> dict[str, Any] | Later:
        assert step.narration
        narrator = self._narration.get(step.agent, ())
        if isinstance(narrator, Later):
            return narrator
        yields = plain(self.journal.results[step.narration.result.step].handed_on)
        return {"targets": narrator(yields) if callable(narrator) else narrator}
