"""A run's next state while `advance` works it out. The state that it began from is never touched."""

from copy import copy

from msgspec.structs import replace

from agentmesh.calls import Outcome
from agentmesh.routing.entries import Ask, Dispatch, Effect, Note, StepEnded, Timer, Withdraw
from agentmesh.routing.events import Failed
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Escalation, Failure, Gate, Laps, Review, Source, State, Step, Turn

MAX_UNFINISHED = 2000
"""Active steps, failed steps and gate rounds together. It keeps the state within one message of the broker."""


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

    @property
    def next_id(self) -> int:
        return self.state.steps + 1

    def gate(self, name: str) -> Gate:
        gates = self.state.gates
        return gates.get(name) or gates.setdefault(name, Gate())

    def start_work(
        self,
        agent: str,
        source: Source,
        laps: Laps,
        *,
        holds_reply: bool,
        reviewed: Review | None = None,
        turn: Turn | None = None,
    ) -> bool:
        """Make the step that a route, a gate or a router calls for."""
        key, laps = self.session_key(agent), self.begin_laps(agent, laps)
        self.outdate(agent, laps)
        return self.start(
            Step(self.next_id, agent, self.now, source, key, laps, holds_reply, True, turn, reviewed=reviewed)
        )

    def start_escalation(self, escalation: Escalation, source: Source, *, holds_reply: bool = False) -> bool:
        """False if there is no manager to ask."""
        if not (manager := self.plan.mesh.manager.escalate_to):
            return False
        key = self.session_key(manager)
        return self.start(
            Step(self.next_id, manager, self.now, source, key, holds_reply=holds_reply, escalation=escalation)
        )

    def repeat(self, step: Step, retries: int) -> None:
        """Make a failed step again: the same input, laps and idempotency key."""
        afresh = replace(step, id=self.next_id, at=self.now, resumed=0, resumed_alone=0, memo="")
        self.start(replace(afresh, retry_of=step.retry_of or step.id, retries=retries))
        for name, lap in step.laps.items():
            for term in self.flow.gates[name].way(step.agent).terms:
                if self.gate(name).lost.get(term) == lap:
                    del self.gate(name).lost[term]

    def start(self, step: Step) -> bool:
        """False if the run has passed a limit, and so fails."""
        if not self._has_room():
            return False
        self.state.steps = step.id
        self.state.active[step.id] = step
        if step.agent in self.plan.topology.humans:
            seconds = self.plan.timeout_seconds(self.state.origin, step.agent)
            error = f"nobody answered within the timeout of {seconds:g} s"
            expiry = Failed(step.id, Outcome.TIMEOUT, error, at=self.now + seconds)
            self.effects += [Timer(seconds, expiry), Ask(step, expiry.at)]
        else:
            self.effects.append(Dispatch(step))
        return True

    def end(self, step: Step, outcome: Outcome) -> None:
        del self.state.active[step.id]
        senders = tuple([ref.agent for ref in step.input.refs]) if step.routed else ()
        self.notes.append(StepEnded(step.id, step.agent, outcome, step.at, step.role, senders))
        if step.agent in self.plan.topology.humans:
            self.effects.append(Withdraw(step.id))

    def session_key(self, agent: str) -> str | None:
        return self.state.origin.session if self.plan.agent(agent).spec.stateful else None

    def begin_laps(self, agent: str, laps: Laps) -> Laps:
        """The next step's laps: it begins one at each gate whose fork or target its agent is."""
        begun = self.flow.laps_begun_by.get(agent)
        return laps | dict.fromkeys(begun, self.next_id) if begun else laps

    def outdate(self, agent: str, laps: Laps) -> None:
        """The agent runs again, so what it brought in this lap or an earlier one stands in no longer."""
        for name in self.flow.may_stand_in_at.get(agent, ()):
            gate = self.gate(name)
            if laps[name] >= gate.ran.get(agent, 0):
                gate.ran[agent] = laps[name]
                gate.stand_ins.pop(agent, None)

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

    def _has_room(self) -> bool:
        state, most = self.state, self.plan.mesh.max_steps
        unfinished = len(state.active) + len(state.failures)
        for gate in state.gates.values():
            unfinished += len(gate.rounds)
        if state.steps >= most:
            self._halt(f"the run made its {most} steps; end the loop sooner, or raise max_steps")
        elif unfinished >= MAX_UNFINISHED:
            self._halt(f"the run has {MAX_UNFINISHED} steps at work, failed or at a gate, the limit; fan out less")
        return not state.halted

    def _halt(self, error: str) -> None:
        self.state.halted = True
        self.fail(error)


def _copy_gate(gate: Gate) -> Gate:
    rounds = {lap: replace(round_, arrivals=round_.arrivals.copy()) for lap, round_ in gate.rounds.items()}
    return replace(gate, rounds=rounds, stand_ins=gate.stand_ins.copy(), lost=gate.lost.copy(), ran=gate.ran.copy())
