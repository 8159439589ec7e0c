"""What a route's past results say about its next one, and which routes to pass over because of it."""

from collections.abc import Callable, Container, Mapping

from msgspec import Struct

from agentmesh.spec.mesh import Routing

EXPLORED_WEIGHT = 3
"""A skipped route's results are far apart, so each weighs as this many. With more, luck brings a bad route back."""


class Rate(Struct, frozen=True):
    """A route's share of successes, in which recent results weigh more."""

    ratio: float
    samples: int


def learn(rate: Rate | None, success: bool, routing: Routing) -> Rate:
    """The rate after one more result. It is a weighted mean of real results alone: there is no prior to wear off."""
    ratio, samples = (rate.ratio, rate.samples + 1) if rate else (0.0, 1)
    total_weight = (1 - routing.decay**samples) / (1 - routing.decay)
    kept = 1 - 1 / total_weight
    if rate and routing.mode == "learning" and is_failing(rate, routing):
        kept **= EXPLORED_WEIGHT
    return Rate(success + (ratio - success) * kept, samples)


def skipped(
    matching: Mapping[str, Rate | None], protected: Container[str], routing: Routing, random: Callable[[], float]
) -> set[str]:
    """Which of one step's matching targets to pass over. Never all of them: the work must go somewhere."""
    if routing.mode != "learning":
        return set()
    failing = {
        target: rate.ratio
        for target, rate in matching.items()
        if rate and target not in protected and is_failing(rate, routing) and random() >= routing.explore
    }
    if failing and len(failing) == len(matching):
        del failing[max(failing, key=failing.__getitem__)]
    return set(failing)


def is_failing(rate: Rate, routing: Routing) -> bool:
    return rate.samples >= routing.min_samples and rate.ratio < routing.confidence_threshold
