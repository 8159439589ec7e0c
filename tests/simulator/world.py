"""One case: a run of a random mesh under a random schedule, with duplicates and crashes."""

from random import Random

from msgspec import json

from agentmesh.calls import Outcome
from agentmesh.routing import advance as engine
from agentmesh.routing.entries import Entry, Timer
from agentmesh.routing.events import Canceled, Failed, Resumed, Retried, Started
from agentmesh.routing.judge import Circumstances, judge, judge_narration, judge_router, result_of
from agentmesh.routing.learning import Rate
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin, State, Status
from tests.simulator.atlas import Atlas
from tests.simulator.checkers import check_end, check_entry
from tests.simulator.ledger import Ledger
from tests.simulator.meshes import ENTRY

_STATE, _ENTRY = json.Decoder(State), json.Decoder(Entry)
_ORIGIN = Origin("run", "", ENTRY, 0.0)
_START = Started(result_of({}), at=0.0)
# The chances that a route is not taken, that a step fails, and that time jumps to the next timer.
_WEATHERS = ((0, 0, 0), (0, 0, 0), (0.15, 0, 0), (0, 0.15, 0.03), (0.1, 0.1, 0.15))


class Stage:
    """All that the cases of one mesh share."""

    def __init__(self, sketch):
        self.sketch = sketch
        self.plan = Plan(sketch.mesh)
        self.atlas = Atlas(sketch)


class World:
    def __init__(self, stage, seed):
        self.sketch, self.plan, self.atlas = stage.sketch, stage.plan, stage.atlas
        self.random = Random(seed)
        self.skips, self.failures, self.jumps = self.random.choice(_WEATHERS)
        self.is_calm = not (self.skips or self.failures)
        self.passes = self.random.choice((0, 1, 1, 2, 3))
        """How many more times work may be sent back."""
        self.slow = self.random.choice(list(self.atlas.routes))
        self.rates = {
            source: {target: Rate(0.1, 20) for target in targets if self.chance(0.3)}
            for source, targets in self.atlas.routes.items()
            if self.skips and self.sketch.mesh.manager.routing.mode == "learning"
        }
        self.ledger = Ledger(self.atlas)
        self.state = State(_ORIGIN)
        self.stored = json.encode(self.state)
        self.now = 0.0
        self.timers = []
        self.log = []
        self.held_back = set()
        """Steps that sent work back and not onward. That is a skip, unless the work comes round and goes on."""

    def chance(self, share):
        return self.random.random() < share

    def play(self):
        self.deliver(_START)
        self.play_to_end()
        for _ in range(2):
            if self.state.status == Status.FAILED and self.chance(0.6) and self.deliver(Retried(at=self.now)):
                self.play_to_end()
        for timer in self.timers:
            assert engine.advance(self.plan, self.state, timer) is None, "a timer woke a run that had ended"

    def play_to_end(self):
        while self.ledger.active:
            assert len(self.log) < 1000, "the run does not end"
            self.now += 0.125
            self.deliver(self.next_event())
            if self.chance(0.15):
                self.redeliver()
        people = any(step.agent in self.atlas.humans for step in self.ledger.steps.values())
        check_end(self.ledger, self.state, calm=self.is_calm and not (people or self.held_back))

    def deliver(self, event):
        after = len(self.log)
        advanced = engine.advance(self.plan, self.state, event, after)
        assert json.encode(self.state) == self.stored, "advance changed its argument"
        if advanced is None:
            return False
        state, entry = advanced
        stored = json.encode(state)
        if self.chance(0.1):
            state, entry = self.crash(stored, json.encode(entry), after)
        self.state, self.stored = state, stored
        self.log.append(entry)
        self.timers += [effect.event for effect in entry.effects if isinstance(effect, Timer)]
        self.ledger.record(entry)
        check_entry(self.ledger, entry, state)
        if self.held_back and self.ledger.stuck:
            self.is_calm = False
        return True

    def crash(self, state, entry, after):
        """Another process takes over with nothing but stored bytes, and must come to the same record."""
        again = engine.advance(self.plan, _STATE.decode(self.stored), _ENTRY.decode(entry).event, after)
        assert tuple(map(json.encode, again)) == (state, entry), "the event had another effect after a crash"
        return _STATE.decode(state), _ENTRY.decode(entry)

    def redeliver(self):
        event = self.random.choice(self.log).event
        if not isinstance(event, Retried | Resumed):
            assert not self.deliver(event), f"{event} was applied twice"

    def next_event(self):
        if self.timers and self.chance(self.jumps):
            # Any timer, not only the first: their queues keep no order among each other.
            timer = self.timers.pop(self.random.randrange(len(self.timers)))
            self.now = max(self.now, timer.at)
            return timer
        if self.failures and self.chance(0.005):
            return Canceled(at=self.now)
        steps = list(self.ledger.active.values())
        step = self.random.choice(steps)
        if step.agent == self.slow:
            step = self.random.choice(steps)
        if self.chance(0.02):
            return Resumed(step.id, at=self.now)
        if self.chance(self.failures):
            return Failed(step.id, Outcome.HANDLER_ERROR, "it broke", at=self.now)
        return self.answer(step)

    def answer(self, step):
        if step.narration:
            return judge_narration(step, self.narrate(step), "", self.now)
        given = Circumstances(self.now, {}, self.rates, self.random.random)
        if step.escalation:
            action = self.random.choice(("retry", "retry", "retry", "proceed", "proceed", "proceed", "fail", "shrug"))
            output = self.output(self.ledger.work_of(step)) | {"action": action}
        elif step.agent in self.atlas.rosters:
            if choice := self.hand_off(step):
                return judge_router(self.plan, _ORIGIN, step, choice, "", given)
            output = self.output(step) | {"message": ""}
            return judge(self.plan, _ORIGIN, step, output, given._replace(values=output))
        else:
            output = self.output(step)
        return judge(self.plan, _ORIGIN, step, output, given)

    def output(self, step):
        if self.failures and self.chance(0.02):
            return {}
        agent, ways_back, targets = step.agent, self.sketch.ways_back, self.atlas.routes[step.agent]
        back = [target for target in targets if (agent, target) in ways_back]
        goes_back = bool(back) and self.may_loop()
        goes_on = not (goes_back and agent in self.sketch.either_or)
        if not goes_on:
            self.held_back.add(step.id)
        elif self.held_back and self.is_calm:
            self.held_back -= {before.id for before in self.ledger.ancestors(step) if before.agent == agent}
        return {t: goes_back if t in back else goes_on and not self.chance(self.skips) for t in targets}

    def may_loop(self):
        looping = self.passes > 0 and self.chance(0.6)
        self.passes -= looping
        return looping

    def narrate(self, step):
        free = [name for name in self.atlas.narratable[step.agent] if name not in step.narration.taken]
        return [self.random.choice(free)] if free and self.may_loop() else []

    def hand_off(self, step):
        if self.failures and self.chance(0.05):
            return "nobody"
        has_turns = self.failures or not step.turn or len(step.turn.said) < 4
        return self.random.choice(self.atlas.rosters[step.agent]) if has_turns and self.may_loop() else None
