"""The counters and histograms of runs. They are read off the log, so they count what was recorded, once.

Only the gateway replica that follows the log counts. The others report what they had counted until then.
"""

from collections.abc import Iterable
from typing import get_args

from agentmesh.bus.formats import Record
from agentmesh.calls import Activity, Outcome
from agentmesh.routing.entries import Arrived, Entry, Fired, Note, Resolved, StepEnded, Stuck, Withdraw
from agentmesh.routing.events import Action, Decision, Failed, Finished, Resumed
from agentmesh.routing.rates import route_results
from agentmesh.routing.state import Role, Status
from agentmesh.service.metrics import Metrics
from agentmesh.spec.agent import Agent
from agentmesh.spec.mesh import Mesh

_PERSON_BUCKETS = (10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)


class RunMetrics:
    def __init__(self, metrics: Metrics) -> None:
        counter, seconds = metrics.counter, metrics.seconds
        self._deliveries = metrics.deliveries
        self._runs = counter("runs", "Runs that ended, by how.", "status")
        self._run_seconds = seconds("run", "From a run's start to its end.")
        self._step_seconds = seconds("step", "From a step's first attempt to its end.", "agent")
        self._queue_seconds = seconds("queue_wait", "From a step being made to its first attempt.", "agent")
        self._decisions = counter(
            "route_decisions", "Routes taken, false, in error or skipped.", "source", "target", "verdict"
        )
        self._results = counter(
            "route_results", "The successes and failures that rates are learned from.", "source", "target", "result"
        )
        self._condition_errors = counter(
            "condition_errors", "Conditions that could not be evaluated.", "source", "target"
        )
        self._gates = counter(
            "gate_rounds", "Gate rounds that fired (held, timeout, proceed) or were stuck.", "agent", "result"
        )
        self._escalations = counter("escalations", "Escalations to the manager, by what was done.", "action")
        self._approvals = counter("approvals", "Requests to people, by how they ended.", "agent", "outcome")
        self._approval_seconds = seconds(
            "approval", "How long people take to answer.", "agent", buckets=_PERSON_BUCKETS
        )
        self._resumed = counter("resumed_steps", "Steps taken up again after a crash or a restart.")
        self._tokens = counter(
            "model_tokens", "Tokens sent to and received from models.", "agent", "model", "direction"
        )
        self._model_seconds = seconds("model_call", "How long models take to answer.", "agent", "model")
        self._mesh: Mesh | None = None

    def expect(self, mesh: Mesh) -> None:
        """Start the mesh's series at 0: Prometheus does not see the first increase of one that appears with it."""
        if mesh is self._mesh:
            return
        self._mesh = mesh
        self._run_seconds()
        self._resumed()
        self._deliveries("", Outcome.UNDELIVERABLE)
        for status in (Status.COMPLETED, Status.FAILED, Status.CANCELED):
            self._runs(status)
        for action in get_args(Action):
            self._escalations(action)
        for name, agent in mesh.agents.items():
            self._expect_steps(name, agent)
            self._expect_routes(name, agent)
            if (agent.prompt or agent.router or agent.narration) and (model := mesh.models.get(agent.model)):
                self._expect_model(name, model.model)

    def observe(self, record: Record) -> None:
        for entry in record.entries:
            if isinstance(entry.event, Resumed):
                self._resumed().inc()
            for note in entry.notes:
                self._observe_note(entry, note)
            for source, target, success in route_results(entry):
                self._results(source, target, "success" if success else "failure").inc()
        state = record.state
        if state.ended_at and not record.is_feedback:
            self._runs(state.status).inc()
            self._run_seconds().observe(_between(state.origin.at, state.ended_at))

    def _expect_steps(self, name: str, agent: Agent) -> None:
        for outcome in Outcome:
            self._deliveries(name, outcome)
        for result in ("held", "timeout", "proceed", "stuck") if agent.wait_for else ():
            self._gates(name, result)
        if agent.agent_type:
            self._approval_seconds(name)
            for outcome in (Outcome.DELIVERED, Outcome.TIMEOUT, Outcome.CANCELED):
                self._approvals(name, outcome)
        else:
            self._step_seconds(name)
            self._queue_seconds(name)

    def _expect_routes(self, name: str, agent: Agent) -> None:
        for route in agent.can_call:
            self._condition_errors(name, route.agent)
            for verdict in ("taken", "false", "error", "skipped"):
                self._decisions(name, route.agent, verdict)
            for result in ("success", "failure"):
                self._results(name, route.agent, result)
        for target in agent.router.agents if agent.router else ():
            self._decisions(name, target, "taken")

    def _expect_model(self, agent: str, model: str | None) -> None:
        if model:  # else only the sidecar's environment names it
            self._tokens(agent, model, "input")
            self._tokens(agent, model, "output")
            self._model_seconds(agent, model)

    def _observe_note(self, entry: Entry, note: Note) -> None:
        match note:
            case StepEnded():
                self._observe_step(entry, note)
            case Arrived(fate="dropped"):
                self._deliveries(note.gate, Outcome.DROPPED).inc()
            case Fired():
                self._gates(note.gate, note.cause).inc()
            case Stuck():
                self._gates(note.gate, "stuck").inc()
            case Resolved():
                self._escalations(note.action).inc()
                if note.action == "proceed" and note.agent and isinstance(entry.event, Finished):
                    self._observe_decisions(note.agent, entry.event.decisions)  # the routes are the failed agent's

    def _observe_step(self, entry: Entry, note: StepEnded) -> None:
        event = entry.event
        if note.role != Role.NARRATION:
            self._observe_delivery(entry, note)
        if isinstance(event, Finished | Failed):
            self._observe_activities(note.agent, event.activities)
        if isinstance(event, Finished) and note.role != Role.ESCALATION:
            self._observe_decisions(note.agent, event.decisions)

    def _observe_delivery(self, entry: Entry, note: StepEnded) -> None:
        event, agent = entry.event, note.agent
        self._deliveries(agent, note.outcome).inc()
        if isinstance(event, Finished | Failed) and event.began:
            self._queue_seconds(agent).observe(_between(note.queued_at, event.began))
            self._step_seconds(agent).observe(_between(event.began, event.at))
        elif Withdraw(note.step) in entry.effects:  # it was a person's, whatever the agent is in today's revision
            self._approvals(agent, note.outcome).inc()
            if note.outcome == Outcome.DELIVERED:
                self._approval_seconds(agent).observe(_between(note.queued_at, event.at))

    def _observe_decisions(self, source: str, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            # A name that a model made up must not become a label.
            target = "" if decision.by == "router" and decision.verdict == "error" else decision.agent
            self._decisions(source, target, decision.verdict).inc()
            if decision.verdict == "error" and target:
                self._condition_errors(source, target).inc()

    def _observe_activities(self, agent: str, activities: Iterable[Activity]) -> None:
        for activity in activities:
            if activity.kind == "model":
                self._tokens(agent, activity.name, "input").inc(max(0, activity.input_tokens))
                self._tokens(agent, activity.name, "output").inc(max(0, activity.output_tokens))
                self._model_seconds(agent, activity.name).observe(_between(activity.began, activity.ended))


def _between(start: float, end: float) -> float:
    """Two machines' clocks may disagree, and Prometheus takes a sum that falls for a restart."""
    return max(0.0, end - start)
