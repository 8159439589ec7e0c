"""The checkers' own picture of a run, built from its log alone: the steps at work, their laps, and the arrivals."""

from agentmesh.routing.entries import Arrived, Ask, Dispatch, Fired, LeftToGate, Resolved, StepEnded, Stuck
from agentmesh.routing.events import Failed, Finished, GateTimedOut


class Ledger:
    def __init__(self, atlas):
        self.atlas = atlas
        self.steps = {}
        self.active = {}
        self.made = []
        """The steps that the newest entry made."""
        self.acting = None
        """The step whose answer or failure the newest entry records."""
        self.laps = {}
        self.fates = {}
        """For each (gate, step) whose result was routed to that gate, what the log last said of it."""
        self.sender = {}
        """The step whose work each result is. A manager's answer may take the place of a failed step's."""
        self.rounds = {name: {} for name in atlas.gates}
        """For each gate and open lap, the agents that have arrived."""
        self.fired = dict.fromkeys(atlas.gates, 0)
        self.before = dict(self.fired)
        """The last lap that had fired before the newest entry."""
        self.failures = {}
        """Each failed step that nothing has absorbed or answered for, with the (gate, lap) that it was left to."""
        self.opened = set()
        """Each (gate, lap) in which something was ever banked."""
        self.last_left = dict.fromkeys(atlas.gates, 0)
        """The last lap in which a failure was left to each gate."""
        self.timed_out = set()
        self.waived = {}
        """For each (gate, lap) that a manager told to proceed, whether a person did."""
        self.stuck = []
        self.a_person_answered = False

    def record(self, entry):
        event = entry.event
        self.before = dict(self.fired)
        self.acting = self.steps[event.step] if isinstance(event, Finished | Failed) else None
        self._event(event, refused=any(isinstance(note, Resolved) and note.action != "proceed" for note in entry.notes))
        self.made = [effect.step for effect in entry.effects if isinstance(effect, Dispatch | Ask)]
        for step in self.made:
            self.steps[step.id] = self.active[step.id] = step
            self.laps[step.id] = self._laps_of(step)
        for note in entry.notes:
            _RECORDERS[type(note)](self, note)

    def work_of(self, step):
        """The step on whose behalf a manager or a narrator acts."""
        if step.escalation and step.escalation.failure:
            step = self.steps[step.escalation.failure.step.id]
        return self.steps[step.narration.of.id] if step.narration else step

    def ancestors(self, step):
        line = [step.id]
        for descendant in line:
            line += {ref.step for ref in self.steps[descendant].input.refs if ref.step}.difference(line)
        return [self.steps[ancestor] for ancestor in line[1:]]

    def open_gates(self):
        return [gate for gate, rounds in self.rounds.items() if rounds or self.last_left[gate] > self.fired[gate]]

    def places_leading_to(self, gate):
        """The agent and lap of all work in progress that has a path to the gate."""
        return [
            (agent, self.laps[step.id].get(gate, 0))
            for step in self.active.values()
            for agent in ((step.agent, step.turn.router) if step.turn else (step.agent,))
            if gate in self.atlas.ahead[agent]
        ]

    def _event(self, event, refused):
        step = self.acting
        if isinstance(event, Finished) and not refused:
            result = step.narration.result.step if step.narration else step.id
            self.sender[result] = self.work_of(step)
            self.a_person_answered |= step.agent in self.atlas.humans
            for decision in event.decisions:
                if decision.verdict == "taken" and decision.agent in self.atlas.gates:
                    self.fates[decision.agent, result] = None
        # Narration only adds targets: if it fails, the routes that have the work stand.
        elif isinstance(event, Failed) and not (step.narration and self._is_taken(step.narration)):
            self.failures[step.id] = set()
        elif isinstance(event, GateTimedOut):
            self.timed_out.add((event.gate, event.lap))

    def _is_taken(self, narration):
        return narration.taken or (narration.of.turn and narration.of.turn.router != narration.of.agent)

    def _laps_of(self, step):
        if step.escalation:
            return {}
        if step.retry_of:
            for failed in [f for f in self.failures if step.retry_of in (f, self.steps[f].retry_of)]:
                del self.failures[failed]
            return self.laps[step.retry_of]
        if step.input.join and not step.narration:
            # A checker compares these with the arrivals'.
            inherited = step.laps
        else:
            inherited = self.laps[self.work_of(self.acting).id] if self.acting else {}
        if step.narration or (step.turn and step.turn.router == step.agent):
            return inherited
        return inherited | dict.fromkeys(self.atlas.laps_begun_by[step.agent], step.id)

    def _ended(self, note):
        del self.active[note.step]

    def _arrived(self, note):
        key = note.gate, note.step
        was, self.fates[key] = self.fates[key], note.fate
        assert (was, note.fate) in _FATES, f"the arrival of step {note.step} at {note.gate} went {was} -> {note.fate}"
        rounds = self.rounds[note.gate]
        if note.fate == "banked":
            rounds.setdefault(note.lap, set()).add(note.agent)
            self.opened.add((note.gate, note.lap))
        elif was == "banked":
            rounds[note.lap].remove(note.agent)
            if not rounds[note.lap]:
                del rounds[note.lap]

    def _left_to_gate(self, note):
        self.last_left[note.gate] = max(note.lap, self.last_left[note.gate])
        if self.fired[note.gate] >= note.lap:
            self.failures.pop(note.step, None)
        elif note.step in self.failures:
            self.failures[note.step].add((note.gate, note.lap))

    def _fired(self, note):
        self.fired[note.gate] = note.lap
        self.rounds[note.gate].pop(note.lap, None)
        for step in note.consumed:
            assert self.fates[note.gate, step] == "banked", f"{note.gate} consumed step {step}, which was not banked"
            self.fates[note.gate, step] = "consumed"
        self.failures = {
            step: left
            for step, left in self.failures.items()
            if not any(gate == note.gate and lap <= note.lap for gate, lap in left)
        }

    def _stuck(self, note):
        self.stuck.append(note)

    def _resolved(self, note):
        if note.action == "proceed" and note.gate:
            by_person = self.acting.agent in self.atlas.humans
            self.waived[note.gate, note.lap] = by_person or self.waived.get((note.gate, note.lap), False)
        elif note.action == "proceed":
            self.failures.pop(note.step, None)
        elif note.action == "fail":
            # The manager's own failure is part of the one that it was asked about.
            self.failures.pop(self.acting.id, None)


_RECORDERS = {
    StepEnded: Ledger._ended,
    Arrived: Ledger._arrived,
    LeftToGate: Ledger._left_to_gate,
    Fired: Ledger._fired,
    Stuck: Ledger._stuck,
    Resolved: Ledger._resolved,
}
_FATES = {
    (None, "banked"),
    (None, "dispatched"),
    (None, "dropped"),
    ("banked", "superseded"),
    ("banked", "dropped"),
    ("dropped", "banked"),  # When a failed run is retried.
}
