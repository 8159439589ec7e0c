"""rpc, chain5 and diamond through the gateway, and with --peers, on other systems in the same run.

The systems take turns in each round, so that a busy moment of the machine falls on all alike. Figures are medians.
"""

import argparse
import statistics
from collections import defaultdict

from benchmarks.harness import report
from benchmarks.peers.systems import SYSTEMS, install, run
from benchmarks.workloads import EXPECTED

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
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=1, help="for agentmesh and Restate; the others get one")
    parser.add_argument("--chart", help="a PNG file to draw")
    options = parser.parse_args()
    names = ["agentmesh", *(peers if options.peers == [] else options.peers or [])]
    figures = measure(names, options)
    print_table(figures, options.workloads)
    if "Restate" in names:
        print_targets(figures, options.workloads)
    if options.chart:
        draw(figures, options.workloads, options.chart)


def measure(names, options):
    """By (system, synced), workload and figure."""
    for name in names:
        install(SYSTEMS[name])
    lines = defaultdict(list)
    for number in range(options.rounds):
        due = [name for name in names if number == 0 or name in ("agentmesh", "Restate")]
        for sync in (mode == "synced" for mode in options.modes):
            for name in (name for name in due if SYSTEMS[name].stores or not sync):
                lines[name, sync].append(
                    run(SYSTEMS[name], sync=sync, seconds=options.seconds, workloads=options.workloads)
                )
    noise = [
        line[load]["other_cores_busy"]
        for rounds in lines.values()
        for found in rounds
        for line in found.values()
        for load in ("one", "many")
    ]
    print(f"Cores busy with other work: median {statistics.median(noise):.2f}, most {max(noise):.2f}\n")
    return {
        system: {
            w: {f: statistics.median(read(found[w]) for found in rounds) for f, (_, read) in FIGURES.items()}
            for w in options.workloads
        }
        for system, rounds in lines.items()
    }


def print_table(figures, workloads):
    print(f"Each cell: {' · '.join(title for title, _ in FIGURES.values())}\n")
    print(f"| System | Stored | {' | '.join(workloads)} |\n|---|---|{'---|' * len(workloads)}")
    for (name, sync), found in figures.items():
        cells = ("{latency:.1f} · {rate:.0f} · {cpu:.2f}".format(**found[workload]) for workload in workloads)
        print(f"| {name} | {_stored(name, sync)} | {' | '.join(cells)} |")
    print()


def print_targets(figures, workloads):
    for (sync, figure), (target, rpc_target) in TARGETS.items():
        for workload in workloads if ("Restate", sync) in figures else ():
            ours, theirs = (figures[name, sync][workload][figure] for name in ("agentmesh", "Restate"))
            times, wanted = (
                ours / theirs if figure == "rate" else theirs / ours,
                rpc_target if workload == "rpc" else target,
            )
            title = f"{workload}, {_stored('Restate', sync)}, {FIGURES[figure][0]}"
            report(title, f"{times:.2f}x Restate", f"{wanted}x" if wanted else "none", times >= wanted)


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
