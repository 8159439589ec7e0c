"""The counters and histograms of runs. They are read off the log, so they count what was recorded, once."""

from agentmesh.bus.formats import Record
from agentmesh.calls import Activity, Outcome
from agentmesh.routing.entries import Arrived, Entry, Fired, Note, Resolved, StepEnded, Stuck
from agentmesh.routing.events import Failed, Feedback, Finished, Resumed
from agentmesh.routing.state import Role, Status
from agentmesh.service.metrics import Metrics
from agentmesh.spec.mesh import Mesh


class RunMetrics:
    def __init__(self, metrics: Metrics) -> None:
        counter, seconds = metrics.counter, metrics.seconds
        self._deliveries = metrics.deliveries
        self._runs = counter("runs", "Runs that ended, by how.", "status")
        self._run_seconds = seconds("run", "From a run's start to its end.")
        self._step_seconds = seconds(
            "step", "From a step's first attempt, or a person being asked, to its end.", "agent"
        )
        self._queue_seconds = seconds("queue_wait", "From a step being made to its first attempt.", "agent")
        self._decisions = counter(
            "route_decisions", "Routes taken, false, in error or skipped.", "source", "target", "verdict"
        )
        self._condition_errors = counter(
            "condition_errors", "Conditions that could not be evaluated.", "source", "target"
        )
        self._gates = counter(
            "gate_rounds", "Gate rounds that fired (held, timeout, proceed) or were stuck.", "agent", "result"
        )
        self._escalations = counter("escalations", "Escalations to the manager, by what was done.", "action")
        self._approvals = counter("approvals", "Requests to people, by how they ended.", "agent", "outcome")
        self._resumed = counter("resumed_steps", "Steps taken up again after a crash or a restart.")
        self._tokens = counter(
            "model_tokens", "Tokens sent to and received from models.", "agent", "model", "direction"
        )
        self._model_seconds = seconds("model_call", "How long models take to answer.", "agent", "model")
        self._mesh: Mesh | None = None
        self._humans: set[str] = set()

    def expect(self, mesh: Mesh) -> None:
        """Start the mesh's series at 0: Prometheus does not see the first increase of one that appears with it."""
        if mesh is self._mesh:
            return
        self._mesh = mesh
        self._humans |= {name for name, agent in mesh.agents.items() if agent.agent_type}
        for status in (Status.COMPLETED, Status.FAILED, Status.CANCELED):
            self._runs(status)
        for name, agent in mesh.agents.items():
            for outcome in Outcome:
                self._deliveries(name, outcome)
            for route in agent.can_call:
                self._condition_errors(name, route.agent)
                for verdict in ("taken", "false", "error", "skipped"):
                    self._decisions(name, route.agent, verdict)

    def observe(self, record: Record) -> None:
        for entry in record.entries:
            if isinstance(entry.event, Resumed):
                self._resumed().inc()
            for note in entry.notes:
                self._observe_note(entry, note)
        state = record.state
        if state.ended_at and not all(isinstance(entry.event, Feedback) for entry in record.entries):
            self._runs(state.status).inc()
            self._run_seconds().observe(state.ended_at - state.origin.at)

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

    def _observe_step(self, entry: Entry, note: StepEnded) -> None:
        event, agent = entry.event, note.agent
        if note.role != Role.NARRATION:
            self._deliveries(agent, note.outcome).inc()
        if agent in self._humans:
            self._approvals(agent, note.outcome).inc()
        if not isinstance(event, Finished | Failed):
            return
        if event.began:
            self._queue_seconds(agent).observe(event.began - note.queued_at)
        if note.outcome != Outcome.UNDELIVERABLE:
            self._step_seconds(agent).observe(event.at - (event.began or note.queued_at))
        for activity in event.activities:
            self._observe_activity(agent, activity)
        for decision in event.decisions if isinstance(event, Finished) and note.role != Role.ESCALATION else ():
            # A name that a model made up must not become a label.
            target = "" if decision.by == "router" and decision.verdict == "error" else decision.agent
            self._decisions(agent, target, decision.verdict).inc()
            if decision.verdict == "error" and target:
                self._condition_errors(agent, target).inc()

    def _observe_activity(self, agent: str, activity: Activity) -> None:
        if activity.kind == "model":
            self._tokens(agent, activity.name, "input").inc(activity.input_tokens)
            self._tokens(agent, activity.name, "output").inc(activity.output_tokens)
            self._model_seconds(agent, activity.name).observe(activity.ended - activity.began)
