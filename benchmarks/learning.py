"""How the default learning settings treat a route, on seeded synthetic traffic. `--plot FILE` also draws it."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path
from random import Random
from statistics import fmean, median, quantiles
from typing import NamedTuple

from agentmesh.routing.learning import Rate, learn, skipped
from agentmesh.spec.mesh import Routing

ROUTING = Routing(mode="learning")
HEALTHY, BROKEN, STEADY = 0.95, 0.2, 0.85
FALLS_AT, HEALS_AT, ENDS_AT = 500, 2500, 5000
STEADY_DECISIONS = 10_000
RETURN_BOUND_DECISIONS = 750


class Decision(NamedTuple):
    taken: bool
    shed: bool
    """After it, only exploration takes the route."""


class Outage(NamedTuple):
    taken: list[bool]
    results_to_shed: int
    share_while_shed: float
    decisions_to_return: int


def decisions(chances: Iterable[float], seed: int) -> Iterator[Decision]:
    """One decision for each chance of success. A second route always matches, so this one is never kept as the best."""
    random = Random(seed).random
    rate: Rate | None = None
    for chance in chances:
        taken = not skipped({"route": rate, "other": None}, (), ROUTING, random)
        if taken:
            rate = learn(rate, random() < chance, ROUTING)
        yield Decision(taken, bool(skipped({"route": rate, "other": None}, (), ROUTING, lambda: 1.0)))


def outage(seed: int) -> Outage:
    chances = (BROKEN if FALLS_AT <= at < HEALS_AT else HEALTHY for at in range(ENDS_AT))
    made = list(decisions(chances, seed))
    taken = [decision.taken for decision in made]
    # Both moments are the last crossing, so a route that wavers at the threshold counts as late.
    shed_from = max((at + 2 for at in range(FALLS_AT, HEALS_AT) if not made[at].shed), default=FALLS_AT)
    back_from = max((at + 2 for at in range(HEALS_AT, ENDS_AT) if made[at].shed), default=HEALS_AT)
    return Outage(taken, sum(taken[FALLS_AT:shed_from]), fmean(taken[shed_from:HEALS_AT]), back_from - HEALS_AT)


def steady(seed: int) -> list[bool]:
    return [decision.taken for decision in decisions(repeat(STEADY, STEADY_DECISIONS), seed)]


def spread(values: Sequence[int]) -> str:
    return f"median {median(values):.0f}, 99th percentile {quantiles(values, n=100)[98]:.0f}, worst {max(values)}"


def report(outages: Sequence[Outage], steadies: Sequence[list[bool]]) -> None:
    to_shed = [run.results_to_shed for run in outages]
    print(f"results until shed: {spread(to_shed)}; within 30 in {fmean(n <= 30 for n in to_shed):.1%} of seeds")
    shares = [run.share_while_shed for run in outages]
    print(f"traffic while shed: mean {fmean(shares):.1%}, worst {max(shares):.1%}")
    print(f"decisions until back: {spread([run.decisions_to_return for run in outages])}")
    for first, last in ((0, STEADY_DECISIONS), (0, 1000), (1000, STEADY_DECISIONS)):
        share = 1 - fmean(fmean(run[first:last]) for run in steadies)
        print(f"steady {STEADY:.0%} route, decisions {first + 1} to {last}: skipped in {share:.2%}")


def plot(outages: Sequence[Outage], steadies: Sequence[list[bool]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(FALLS_AT, HEALS_AT, color="0.93", label=f"the outage: {BROKEN:.0%} succeed")
    for label, runs in (
        (f"a steady {STEADY:.0%} route", steadies),
        (f"a {HEALTHY:.0%} route with an outage", [run.taken for run in outages]),
    ):
        axes.plot([100 * fmean(run[at] for run in runs) for at in range(ENDS_AT)], label=label, linewidth=1)
    axes.set(xlabel="decision", ylabel="traffic kept (%)", xlim=(0, ENDS_AT), ylim=(0, 102))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=500)
    parser.add_argument("--plot", type=Path, metavar="FILE")
    args = parser.parse_args()
    outages = [outage(seed) for seed in range(args.seeds)]
    steadies = [steady(seed) for seed in range(args.seeds)]
    report(outages, steadies)
    if args.plot:
        plot(outages, steadies, args.plot)


if __name__ == "__main__":
    main()
