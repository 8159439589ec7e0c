"""python -m tests.simulator run FIRST END [--progress FILE]      python -m tests.simulator show SEED"""

import json
import sys
from collections import Counter
from pathlib import Path

import click

from tests.simulator.cases import Violation, simulate, world_of

BATCH = 10_000


@click.group()
def main():
    pass


@main.command()
@click.argument("first", type=int)
@click.argument("end", type=int)
@click.option("--progress", type=click.Path(path_type=Path), help="Keeps the counts, and where to resume.")
def run(first, end, progress):
    """Run the seeds from FIRST up to END."""
    tally, violations = Counter(), []
    if progress and progress.exists():
        kept = json.loads(progress.read_text())
        first, tally, violations = kept["next"], Counter(kept["tally"]), kept["violations"]
    for batch in range(first, end, BATCH):
        seeds = range(batch, min(batch + BATCH, end))
        for seed in seeds:
            try:
                tally.update(simulate(seed))
            except Violation as violation:
                violations.append(str(violation))
        print(f"up to seed {seeds.stop}: {len(violations)} violations", flush=True)
        if progress:
            progress.write_text(json.dumps({"next": seeds.stop, "tally": tally, "violations": violations}))
    print(*(f"{count:>10}  {name}" for name, count in sorted(tally.items())), *violations, sep="\n")
    sys.exit(bool(violations))


@main.command()
@click.argument("seed", type=int)
def show(seed):
    """Print one case's mesh and log."""
    world = world_of(seed)
    print(world.sketch.mesh.model_dump_json(exclude_defaults=True, indent=2))
    try:
        world.play()
    finally:
        for entry in world.log:
            print(entry.event, *entry.notes, *entry.effects, sep="\n    ")


main()
