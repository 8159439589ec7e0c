"""Each gate's rounds: the closed ones from the log's notes, the open ones from the state."""

from collections.abc import Sequence

from agentmesh.routing.entries import Arrived, Ask, Dispatch, Entry, Fired, LeftToGate, Resolved, Stuck
from agentmesh.routing.events import Canceled
from agentmesh.routing.explain.reports import ArrivalReport, RoundReport
from agentmesh.routing.explain.wording import listed
from agentmesh.routing.outlook import look
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Round, State, Step

_FIRED = {"held": "fired", "timeout": "fired at its timeout", "proceed": "fired on the manager's word"}


def rounds_of(plan: Plan, entries: Sequence[Entry], state: State) -> list[RoundReport]:
    rounds = _Rounds(plan)
    for entry in entries:
        rounds.read(entry)
    for name, gate in state.gates.items():
        for round_ in gate.rounds.values():
            _take_open(rounds.at(name, round_.lap), plan, state, round_)
    for report in rounds.reports.values():
        report.summary = _summary(report)
    return list(rounds.reports.values())


class _Rounds:
    """No note says that a round gave way: that is what remains when nothing else became of it."""

    def __init__(self, plan: Plan) -> None:
        self.reports: dict[tuple[str, int], RoundReport] = {}
        self._gates = plan.topology.gates
        self._steps: dict[int, Step] = {}

    def at(self, gate: str, lap: int) -> RoundReport:
        if (gate, lap) not in self.reports:
            self.reports[gate, lap] = RoundReport(gate=gate, lap=lap, wait_for=self._gates[gate].text)
        return self.reports[gate, lap]

    def read(self, entry: Entry) -> None:
        self._steps |= {effect.step.id: effect.step for effect in entry.effects if isinstance(effect, Dispatch | Ask)}
        for note in entry.notes:
            match note:
                case Arrived():
                    self._arrived(note)
                case Fired():
                    self._fired(note)
                case LeftToGate(settled=False):
                    self.at(note.gate, note.lap)
                case Stuck():
                    report = self.at(note.gate, note.lap)
                    report.status, report.skipped, report.failed = "failed", note.skipped, note.failed
                case Resolved(gate=str(gate), action="retry" | "proceed"):
                    self.at(gate, note.lap).status = "gave_way"
        if isinstance(entry.event, Canceled):
            self._canceled()

    def _canceled(self) -> None:
        """The state forgets its open rounds. They are those after each gate's last firing that did not give way."""
        fired = {report.gate: report.lap for report in self.reports.values() if report.status == "fired"}
        for report in self.reports.values():
            gave_way = report.arrivals and all(arrival.fate == "superseded" for arrival in report.arrivals)
            if report.status == "gave_way" and report.lap > fired.get(report.gate, 0) and not gave_way:
                report.status = "canceled"

    def _arrived(self, note: Arrived) -> None:
        if note.fate == "dispatched" and (note.gate, note.lap) not in self.reports:
            return
        report = self.at(note.gate, note.lap)
        others = [arrival for arrival in report.arrivals if arrival.step != note.step]
        report.arrivals = [*others, ArrivalReport(note.agent, note.step, note.fate)]

    def _fired(self, note: Fired) -> None:
        report, source = self.at(note.gate, note.lap), self._steps[note.step].input
        assert source.join
        report.status, report.cause, report.step = "fired", note.cause, note.step
        report.skipped, report.failed, report.pending = source.join.skipped, source.join.failed, source.join.pending
        used = {ref.step: ref.agent for ref in source.refs}
        report.arrivals = [arrival for arrival in report.arrivals if arrival.step not in used] + [
            ArrivalReport(agent, step, "stood_in" if step in note.stood_in else "consumed")
            for step, agent in used.items()
        ]


def _take_open(report: RoundReport, plan: Plan, state: State, round_: Round) -> None:
    if round_.phase != "open":
        report.status = round_.phase
        return
    flow = plan.flow(state.origin.agent)
    outlook = look(flow, state, report.gate, round_)
    present = {*round_.arrivals, *round_.waived, *outlook.stand_ins}
    missing = [term for term in flow.gates[report.gate].wait_for.terms if term not in present]
    report.status, report.skipped, report.failed = "waiting", (), ()
    report.pending = tuple([term for term in missing if term in outlook.coming] or missing)
    report.due_at = round_.due if round_.due and not round_.timed_out else None


def _summary(report: RoundReport) -> str:
    def with_fate(*fates: str) -> str:
        return listed(arrival.agent for arrival in report.arrivals if arrival.fate in fates)

    gate, lost = f"the gate `{report.wait_for}`", [("{} did not come", listed(report.skipped))]
    lost.append(("{} failed", listed(report.failed)))
    match report.status:
        case "fired":
            assert report.cause
            opening = " with ".join(filter(None, (f"{gate} {_FIRED[report.cause]}", with_fate("consumed"))))
            details = [
                ("the earlier answer of {} stood in", with_fate("stood_in")),
                *lost,
                ("it did not wait for {}", listed(report.pending)),
                ("{} came late and was dropped", with_fate("dropped")),
            ]
        case "waiting":
            opening = f"{gate} still waits for {listed(report.pending) or 'an earlier lap'}"
            details = [("it has {}", with_fate("banked"))]
        case "escalated" | "failed":
            opening, details = f"{gate} cannot hold", lost
        case "canceled":
            opening, details = f"{gate} was still waiting when the run was canceled", []
        case "gave_way":
            opening, details = f"{gate} gave this lap up for a later one", [("it had {}", with_fate("superseded"))]
    return "; ".join([opening, *(phrase.format(names) for phrase, names in details if names)])
