"""Which results in a run's log count for or against which routes."""

from collections.abc import Iterator

from agentmesh.calls import Outcome
from agentmesh.routing.entries import Entry, StepEnded
from agentmesh.routing.events import Feedback, Finished

_AGENTS_OWN = (Outcome.DELIVERED, Outcome.HANDLER_ERROR, Outcome.TIMEOUT)
"""The other outcomes are the platform's or the caller's doing."""


def route_results(entry: Entry) -> Iterator[tuple[str, str, bool]]:
    """Source, target and success."""
    event = entry.event
    if isinstance(event, Feedback):
        yield from ((sender, event.agent, event.success) for sender in event.senders)
    for note in entry.notes:
        if isinstance(note, StepEnded) and note.senders and note.outcome in _AGENTS_OWN:
            success = isinstance(event, Finished) and not event.problems
            yield from ((sender, note.agent, success) for sender in note.senders)
