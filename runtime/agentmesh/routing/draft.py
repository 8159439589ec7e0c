"""A run's next state while `advance` works it out. The state that it began from is never touched."""

from copy import copy
from typing import Any

from msgspec.structs import replace

from agentmesh.calls import Outcome
from agentmesh.routing.entries import Ask, Dispatch, Effect, Note, StepEnded, Timer, Withdraw
from agentmesh.routing.events import Failed
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Failure, Gate, Laps, Source, State, Step

MAX_ACTIVE_STEPS = 2000
"""Keeps the state within one message of the broker."""


class Draft:
    def __init__(self, plan: Plan, state: State, now: float) -> None:
        self.plan = plan
        self.flow = plan.flow(state.origin.agent)
        self.now = now
        self.state = copy(state)
        self.state.active = state.active.copy()
        self.state.gates = {name: _copy_gate(gate) for name, gate in state.gates.items()}
        self.effects: list[Effect] = []
        self.notes: list[Note] = []

    def gate(self, name: str) -> Gate:
        return self.state.gates.setdefault(name, Gate())

    def has_room(self) -> bool:
        """Whether another step may be made. If not, the run fails."""
        state, most = self.state, self.plan.mesh.max_steps
        if state.steps >= most:
            self.halt(f"the run made its {most} steps; end the loop sooner, or raise max_steps")
        elif len(state.active) >= MAX_ACTIVE_STEPS:
            self.halt(f"the run has {MAX_ACTIVE_STEPS} steps in progress, which is the limit; fan out less")
        return not state.halted

    def start_work(self, agent: str, source: Source, laps: Laps, **fields: Any) -> Step | None:
        """Make a step that begins a lap at each gate whose fork or target its agent is."""
        if begun := self.flow.laps_begun_by.get(agent):
            laps = laps | dict.fromkeys(begun, self.state.steps + 1)
        self.outdate(agent)
        fields.setdefault("key", self.session_key(agent))
        return self.start(agent, source, laps=laps, **fields)

    def start(self, agent: str, source: Source, **fields: Any) -> Step | None:
        if not self.has_room():
            return None
        self.state.steps += 1
        step = self.state.active[self.state.steps] = Step(self.state.steps, agent, self.now, source, **fields)
        if agent in self.plan.topology.humans:
            seconds = self.plan.agent(agent).spec.timeout_seconds
            error = f"nobody answered within the timeout of {seconds:g} s"
            expiry = Failed(step.id, Outcome.TIMEOUT, error, at=self.now + seconds)
            self.effects += [Timer(seconds, expiry), Ask(step, expiry.at)]
        else:
            self.effects.append(Dispatch(step))
        return step

    def repeat(self, step: Step, retries: int) -> None:
        """Make a failed step again: the same input, laps and idempotency key."""
        kept = ("key", "laps", "holds_reply", "routed", "turn", "narration", "reviewed")
        fields = {name: getattr(step, name) for name in kept}
        self.start(step.agent, step.input, retry_of=step.retry_of or step.id, retries=retries, **fields)
        for name, gate in self.state.gates.items():
            if name in step.laps:
                regained = self.flow.gates[name].way(step.agent).terms
                gate.lost = {t: lap for t, lap in gate.lost.items() if t not in regained or lap != step.laps[name]}

    def end(self, step: Step, outcome: Outcome) -> None:
        del self.state.active[step.id]
        senders = tuple([ref.agent for ref in step.input.refs]) if step.routed else ()
        self.notes.append(StepEnded(step.id, step.agent, outcome, step.at, step.role, senders))
        if step.agent in self.plan.topology.humans:
            self.effects.append(Withdraw(step.id))

    def session_key(self, agent: str) -> str | None:
        return self.state.origin.session if self.plan.agent(agent).spec.stateful else None

    def outdate(self, agent: str) -> None:
        """The agent runs again, so its earlier arrivals stand in no longer."""
        for name in self.flow.gates_naming.get(agent, ()):
            if name in self.state.gates:
                self.state.gates[name].stand_ins.pop(agent, None)

    def lose(self, agent: str, laps: Laps) -> None:
        """Work at this agent failed: note it for every term that it would have led to."""
        for name, lap in laps.items():
            for term in self.flow.gates[name].way(agent).terms:
                lost = self.gate(name).lost
                lost[term] = max(lap, lost.get(term, 0))

    def fail(self, error: str, *failures: Failure) -> None:
        """The run will end as failed, with its first cause, once its other branches finish."""
        self.state.error = self.state.error or error
        self.state.failures += failures

    def halt(self, error: str) -> None:
        self.state.halted = True
        self.fail(error)


def _copy_gate(gate: Gate) -> Gate:
    rounds = {lap: replace(round_, arrivals=round_.arrivals.copy()) for lap, round_ in gate.rounds.items()}
    return replace(gate, rounds=rounds, stand_ins=gate.stand_ins.copy(), lost=gate.lost.copy())
