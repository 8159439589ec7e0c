"""Judges what happened from three witnesses: the callers, the agents' own notes, and the run logs."""

import json
from collections import defaultdict
from contextlib import aclosing
from dataclasses import dataclass, field

from agentmesh.bus.errors import BusUnavailable
from agentmesh.bus.streams import Stream
from agentmesh.bus.tail import tail


@dataclass(slots=True)
class Logged:
    status: str = ""
    error: str = ""
    newest: int = 0
    is_forked: bool = False
    ended_steps: list = field(default_factory=list)
    fired_laps: list = field(default_factory=list)
    answered_by: list = field(default_factory=list)
    first_input: object = None


class Logs:
    """Read as plain JSON, with none of the product's own types."""

    def __init__(self, bus):
        self.runs = defaultdict(Logged)
        self._bus, self._seq = bus, 0

    async def catch_up(self):
        async with aclosing(tail(self._bus, Stream.LOG, "*", self._seq, eager=False)) as batches:
            async for batch in batches:
                if not batch:
                    return
                for stored in batch:
                    self._take(stored.seq, self.runs[stored.key], json.loads(stored.data))

    async def queued(self):
        """True too while the broker does not answer."""
        try:
            return any([await self._bus.store.counts(stream) for stream in (Stream.WORK, Stream.KEYED)])
        except BusUnavailable:
            return True

    def _take(self, seq, run, record):
        run.is_forked |= record["after"] != run.newest
        self._seq = run.newest = seq
        run.status, run.error = record["state"].get("status", "running"), record["state"].get("error")
        for entry in record["entries"]:
            event, notes = entry["event"], entry.get("notes", ())
            run.first_input = event["input"]["output"] if event["type"] == "started" else run.first_input
            run.answered_by += [event["by"]] if "by" in event else []
            run.ended_steps += [note["step"] for note in notes if note["type"] == "stepended"]
            run.fired_laps += [note["lap"] for note in notes if note["type"] == "fired"]


def read_calls(path):
    with path.open() as lines:
        return [json.loads(line) for line in lines]


def violations(callers, calls, runs):
    called = defaultdict(lambda: defaultdict(set))
    for agent, run, idempotency_key, _, output in calls:
        called[run][agent, output.get("lap")].add(idempotency_key)
        if output.get("matched") is False:
            yield f"run {run}: the join was given results of different laps"
    for run in (callers.accepted | called.keys()) - runs.keys():
        yield f"run {run} is lost"
    for run, logged in runs.items():
        yield from (f"run {run}: {fault}" for fault in _faults_of_run(logged, called[run]))
        yield from (f"run {run}: {fault}" for fault in _faults_of_approval(run, logged, called[run], callers))
    yield from _reordered(callers.sent, calls)


def repeats(calls):
    return len(calls) - len({call[2] for call in calls})


def _faults_of_run(logged, called):
    if logged.status != "completed":
        yield f"it is {logged.status} ({logged.error})"
    if logged.is_forked:
        yield "its log is not one chain"
    if len(set(logged.ended_steps)) != len(logged.ended_steps):
        yield "a step is recorded twice"
    if repeated := [step for step, keys in called.items() if len(keys) > 1]:
        yield f"{repeated} was called under more than one idempotency key"
    laps = range(1, logged.first_input.get("laps", 0) + 1)
    wanted = {(agent, lap) for lap in laps for agent in ("intake", "left", "right", "join")} or {("ledger", None)}
    if called.keys() - {("pay", None)} != wanted:
        yield f"the calls were {sorted(called, key=str)}"
    if len(logged.fired_laps) != len(laps) or logged.fired_laps != sorted(set(logged.fired_laps)):
        yield f"its gate fired in laps {logged.fired_laps}, for {len(laps)} passes"


def _faults_of_approval(run, logged, called, callers):
    answers = logged.answered_by
    if len(answers) != logged.first_input.get("reviewed", False):
        yield f"it has the answers {answers}"
    if any((run, by) not in callers.offered for by in answers):
        yield "its approval was invented"
    if run in callers.confirmed and answers != [callers.confirmed[run]]:
        yield "a confirmed answer was lost"
    if (("pay", None) in called) != any(by.startswith("yes") for by in answers):
        yield f"whether it paid does not follow from {answers}"


def _reordered(sent, calls):
    first_calls = defaultdict(dict)
    for agent, run, _, key, output in calls:
        if agent == "ledger" and key is not None and run not in first_calls[key]:
            first_calls[key][run] = output["number"]
    for key, numbers in sent.items():
        if list(first_calls[key].values()) != numbers:
            yield f"key {key}: the agent did not get each message once, in the order accepted"
