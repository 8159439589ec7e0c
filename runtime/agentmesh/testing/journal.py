"""A run's log, payloads and timers in memory: all that the broker would keep for it."""

from typing import Any

from msgspec import json

from agentmesh.routing.advance import advance
from agentmesh.routing.entries import Entry, Timer
from agentmesh.routing.events import Event, Result
from agentmesh.routing.inputs import results_in
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin, Ref, State


class Journal:
    def __init__(self, plan: Plan, origin: Origin) -> None:
        self.plan = plan
        self.state = State(origin)
        self.now = origin.at
        self.entries: list[Entry] = []
        self.results: dict[int, Result] = {}
        self._timers: list[Event] = []

    def append(self, event: Event) -> Entry | None:
        """None if the event comes too late to matter."""
        advanced = advance(self.plan, self.state, event, len(self.entries))
        if advanced is None:
            return None
        self.state, entry = advanced
        self.entries.append(entry)
        self.results |= results_in(event)
        self._timers += [effect.event for effect in entry.effects if isinstance(effect, Timer)]
        return entry

    def schedule(self, event: Event) -> None:
        self._timers.append(event)

    def tick(self, until: float) -> Event | None:
        """Move the clock to the next timer and give its event. With none due by then, move it to `until`."""
        due = min(self._timers, key=lambda event: event.at, default=None)
        if due is None or due.at > until:
            self.now = until
            return None
        self._timers.remove(due)
        self.now = due.at
        return due

    def yields(self, refs: dict[str, Ref]) -> dict[str, Any]:
        return {agent: plain(self.results[ref.step].handed_on) for agent, ref in refs.items()}


def plain(value: Any) -> Any:
    """The value as it is after a trip through JSON, like all that passes between agents."""
    return json.decode(json.encode(value))
