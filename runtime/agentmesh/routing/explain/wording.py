"""Phrases that the summaries share."""

from collections.abc import Iterable

from agentmesh.routing.events import Decision
from agentmesh.routing.values import show

_MOST_NAMES = 8


def listed(names: Iterable[str]) -> str:
    """As in `a, b and c`."""
    words = list(dict.fromkeys(names))
    if len(words) > _MOST_NAMES:
        words[_MOST_NAMES - 1 :] = [f"{len(words) - _MOST_NAMES + 1} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def values_seen(decision: Decision) -> str:
    return ", ".join(f"{name} = {show(value)}" for name, value in decision.seen.items())


def with_detail(sentence: str, detail: str) -> str:
    return f"{sentence} ({detail})" if detail else sentence
