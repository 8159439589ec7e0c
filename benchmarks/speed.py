"""rpc, chain5 and diamond through the gateway, and with --peers, on other systems in the same run.

agentmesh and Restate are up together and take short turns, so that a busy moment of the machine falls on both alike.
"""

import argparse
import statistics
from collections import defaultdict
from contextlib import ExitStack
from itertools import product

from benchmarks.harness import report
from benchmarks.peers.systems import SYSTEMS, started
from benchmarks.workloads import EXPECTED

RIVALS = ("agentmesh", "Restate")
FIGURES = {
    "latency": ("median ms, one caller", lambda line: line["one"]["p50_ms"]),
    "rate": ("runs a second, 64 callers", lambda line: line["many"]["runs_per_s"]),
    "cpu": ("CPU ms a run, 64 callers", lambda line: line["many"]["cpu_ms"]),
}
TARGETS = {
    # How many times better than Restate, by (synced, figure): for chain5 and diamond, and for rpc.
    (False, "rate"): (2, 1),
    (False, "cpu"): (2, 1),
    (False, "latency"): (2, 1.5),
    (True, "cpu"): (1.5, 1),
    (True, "latency"): (1.5, 1),
    (True, "rate"): (1, 0),
}


def main():
    peers = [name for name in SYSTEMS if name != "agentmesh"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=peers, help="without names, all of them")
    parser.add_argument("--workloads", nargs="+", choices=list(EXPECTED), default=list(EXPECTED))
    parser.add_argument("--modes", nargs="+", choices=["unsynced", "synced"], default=["unsynced", "synced"])
    parser.add_argument("--seconds", type=float, default=1.5, help="of each load in a turn")
    parser.add_argument("--rounds", type=int, default=3, help="2 or more, for agentmesh and Restate; the others get 3")
    parser.add_argument("--chart", help="a PNG file to draw")
    options = parser.parse_args()
    names = ["agentmesh", *(peers if options.peers == [] else options.peers or [])]
    turns = measure(names, options)
    figures = medians(turns)
    print_noise(turns)
    print_table(figures, options.workloads)
    print_targets(turns)
    if options.chart:
        draw(figures, options.workloads, options.chart)


def measure(names, options):
    """Each turn's figures, by (system, synced) and workload."""
    turns = defaultdict(dict)
    rivals = [name for name in names if name in RIVALS]
    for mode, workload in product(options.modes, options.workloads):
        sync = mode == "synced"
        others = [[name] for name in names if name not in RIVALS and (SYSTEMS[name].stores or not sync)]
        for group in [rivals, *others]:
            with ExitStack() as stack:
                starts = (started(SYSTEMS[name], workload, sync=sync, seconds=options.seconds) for name in group)
                takers = list(map(stack.enter_context, starts))
                rounds = [[take() for take in takers] for _ in range(options.rounds if group is rivals else 3)]
            for name, taken in zip(group, zip(*rounds, strict=True), strict=True):
                turns[name, sync][workload] = taken
    return turns


def medians(turns):
    """By (system, synced), workload and figure."""
    return {
        system: {
            workload: {figure: statistics.median(map(read, taken)) for figure, (_, read) in FIGURES.items()}
            for workload, taken in found.items()
        }
        for system, found in turns.items()
    }


def print_noise(turns):
    every = [turn for found in turns.values() for taken in found.values() for turn in taken]
    noise = [load["other_cores_busy"] for turn in every for load in turn.values()]
    print(f"Cores busy with other work: median {statistics.median(noise):.2f}, most {max(noise):.2f}\n")


def print_table(figures, workloads):
    print(f"Each cell: {' · '.join(title for title, _ in FIGURES.values())}\n")
    print(f"| System | Stored | {' | '.join(workloads)} |\n|---|---|{'---|' * len(workloads)}")
    for (name, sync), found in figures.items():
        cells = ("{latency:.1f} · {rate:.0f} · {cpu:.2f}".format(**found[workload]) for workload in workloads)
        print(f"| {name} | {_stored(name, sync)} | {' | '.join(cells)} |")
    print()


def print_targets(turns):
    """Each round gives a ratio, and their median stands."""
    for (sync, figure), (target, rpc_target) in TARGETS.items():
        title, read = FIGURES[figure]
        for workload, theirs in turns.get(("Restate", sync), {}).items():
            pairs = zip(map(read, turns["agentmesh", sync][workload]), map(read, theirs), strict=True)
            ratios = [ours / other if figure == "rate" else other / ours for ours, other in pairs]
            low, times, high = statistics.quantiles(ratios, method="inclusive")
            wanted = rpc_target if workload == "rpc" else target
            report(
                f"{workload}, {_stored('Restate', sync)}, {title}",
                f"{times:.2f}x Restate, half of the rounds from {low:.2f} to {high:.2f}",
                f"{wanted}x" if wanted else "none",
                times >= wanted,
            )


def draw(figures, workloads, path):
    import matplotlib.pyplot as plt

    chart, rows = plt.subplots(
        len(FIGURES), len(workloads), figsize=(12, 8), sharey=True, squeeze=False, layout="constrained"
    )
    labels = [f"{name}, {_stored(name, sync)}" for name, sync in figures]
    colours = ["#2563eb" if name == "agentmesh" else "#9ca3af" for name, _ in figures]
    for row, (figure, (title, _)) in zip(rows, FIGURES.items(), strict=True):
        for axes, workload in zip(row, workloads, strict=True):
            bars = axes.barh(labels, [found[workload][figure] for found in figures.values()], color=colours)
            axes.bar_label(bars, fmt="%.0f" if figure == "rate" else "%.1f", padding=2, fontsize=8)
            axes.set_title(f"{workload}: {title}", fontsize=10)
            axes.margins(x=0.15)
            axes.spines[["top", "right"]].set_visible(False)
    rows[0][0].invert_yaxis()
    chart.savefig(path, dpi=90)


def _stored(name, sync):
    return "synced" if sync else "not synced" if SYSTEMS[name].stores else "not stored"


if __name__ == "__main__":
    main()
