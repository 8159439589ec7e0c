"""Cases by seed. Seeds that are near each other share a mesh, because making one costs several runs."""

from collections import Counter
from functools import lru_cache

from agentmesh.routing.entries import Arrived, Fired, Resolved
from tests.simulator.meshes import random_sketch
from tests.simulator.world import Stage, World

SCHEDULES_PER_MESH = 20


class Violation(AssertionError):
    pass


@lru_cache(maxsize=1)
def stage(number):
    return Stage(random_sketch(number))


def world_of(seed):
    return World(stage(seed // SCHEDULES_PER_MESH), seed)


def simulate(seed):
    """Counts of what happened in the case. Raises Violation."""
    world = world_of(seed)
    try:
        world.play()
    except Exception as error:
        raise Violation(f"seed {seed}: {error!r}; see it with `python -m tests.simulator show {seed}`") from error
    return Counter(_happenings(world))


def _happenings(world):
    yield f"run {world.state.status}"
    if world.state.halted:
        yield "run halted"
    for entry in world.log:
        yield f"event {type(entry.event).__name__}"
        for note in entry.notes:
            if isinstance(note, Arrived):
                yield f"arrival {note.fate}"
            elif isinstance(note, Fired):
                yield f"gate {'stand-in' if note.stood_in else note.cause}"
            elif isinstance(note, Resolved):
                yield f"{note.action} at {'gate' if note.gate else 'step'}"
