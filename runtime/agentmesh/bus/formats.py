"""What is stored and sent on the bus. It is all JSON, and each message begins with the format's version."""

from functools import cache

import msgspec
from msgspec import Struct, json

from agentmesh.bus.errors import NewerFormat, Unreadable
from agentmesh.routing.entries import Entry
from agentmesh.routing.events import Event, Feedback, Result
from agentmesh.routing.state import State

VERSION = 1


class Versioned(Struct, omit_defaults=True, tag_field="v", tag=VERSION):
    pass


class Record(Versioned):
    """One append to a run's log."""

    after: int
    """The sequence of the run's previous record, or 0."""
    entries: list[Entry]
    state: State
    unqueued: bool = False
    """No queued message brings its events again, so the index sees to its effects should its writer die."""

    @property
    def is_feedback(self) -> bool:
        """Then the run stands as it did before."""
        return {type(entry.event) for entry in self.entries} == {Feedback}


class Envelope(Versioned):
    """One step, on its way to its agent."""

    step: int
    state: State
    seq: int
    """The log sequence of that state."""
    results: dict[int, Result] = {}
    """Results that the step or the run will need, as far as they were at hand and fit."""
    clerk: str | None = None
    """Set when other steps run beside this one: the state then holds this step alone. See `journal`."""
    opening: Entry | None = None
    """The run's start, if that may not be in the log yet."""
    again: bool = False
    """It may have been sent before."""


class News(Versioned):
    """Tells those who wait that a run has replied, ended, or come to need a person."""

    seq: int
    state: State
    results: dict[int, Result] = {}


class Report(Versioned):
    """An event for a run: handed to its clerk, or kept for later as a timer."""

    run: str
    event: Event


class Spilled(Struct, tag_field="spilled", tag=VERSION):
    """Stands for a record that is too large for one message."""

    chunks: tuple[int, ...]


class _Header(Struct):
    v: int


encode = json.Encoder().encode
_decoder = cache(json.Decoder)


def decode[V: Versioned](data: bytes, kind: type[V]) -> V:
    try:
        return _decoder(kind).decode(data)  # type: ignore[no-any-return]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        if (version := _version(data)) > VERSION:
            raise NewerFormat(f"format {version} needs a later version of agentmesh") from None
        raise Unreadable(f"not a {kind.__name__.lower()}: {str(error)[:200]}") from None


def _version(data: bytes) -> int:
    try:
        return json.decode(data, type=_Header).v
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return 0
