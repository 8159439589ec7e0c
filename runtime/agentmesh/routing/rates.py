"""Which results in a run's log count for or against which routes."""

from agentmesh.calls import Outcome
from agentmesh.routing.entries import Entry, StepEnded
from agentmesh.routing.events import Feedback, Finished

_AGENTS_OWN = (Outcome.DELIVERED, Outcome.HANDLER_ERROR, Outcome.TIMEOUT)
"""The other outcomes are the platform's or the caller's doing."""


def route_results(entry: Entry) -> list[tuple[str, str, bool]]:
    """Source, target and success."""
    event = entry.event
    if isinstance(event, Feedback):
        return [(sender, event.agent, event.success) for sender in event.senders]
    success = isinstance(event, Finished) and not event.problems
    return [
        (sender, note.agent, success)
        for note in entry.notes
        if isinstance(note, StepEnded) and note.outcome in _AGENTS_OWN
        for sender in note.senders
    ]
