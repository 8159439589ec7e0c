"""CPU time of the routing engine alone, for each step: `advance`, and the state's trip through JSON."""

import time
from collections.abc import Iterator
from statistics import mean
from typing import Any

from msgspec import json

from agentmesh.routing.advance import advance
from agentmesh.routing.events import Event, Started
from agentmesh.routing.judge import Circumstances, judge, result_of
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin, State
from agentmesh.spec.mesh import Mesh

REPEATS = 30
_ORIGIN = Origin("run", "", "start", 0)
_GIVEN = Circumstances(0, {}, {}, lambda: 1)
_STATE = json.Decoder(State)


def chain(length: int) -> dict[str, Any]:
    names = ["start", *(f"a{i}" for i in range(1, length))]
    return {name: {"can_call": [{"agent": n} for n in names[i + 1 : i + 2]]} for i, name in enumerate(names)}


def fan_out(width: int, *, loop: bool = False) -> dict[str, Any]:
    branches = [f"a{i}" for i in range(width)]
    return {
        "start": {"can_call": [{"agent": name} for name in branches]},
        **{name: {"can_call": [{"agent": "join"}]} for name in branches},
        "join": {"wait_for": branches, "can_call": [{"agent": "start"}] if loop else []},
    }


def steps(plan: Plan) -> Iterator[tuple[float, int]]:
    """Each step's microseconds, and the bytes of the state after it."""
    state = State(_ORIGIN)
    event: Event = Started(result_of({}), at=0)
    while True:
        began = time.process_time()
        advanced = advance(plan, state, event)
        assert advanced
        stored = json.encode(advanced[0])
        state = _STATE.decode(stored)
        yield (time.process_time() - began) * 1e6, len(stored)
        if not state.active:
            return
        event = judge(plan, _ORIGIN, next(iter(state.active.values())), {}, _GIVEN)


def report(label: str, agents: dict[str, Any], part: slice = slice(1, None)) -> None:
    plan = Plan(Mesh.model_validate({"name": "engine", "entry": "start", "agents": agents, "max_steps": 520}))
    runs = [list(steps(plan))[part] for _ in range(REPEATS)]
    microseconds = min(mean(spent for spent, _ in run) for run in runs)
    print(f"{label:<28}{microseconds:6.0f} µs a step, state at most {max(size for _, size in runs[0]):6} bytes")


if __name__ == "__main__":
    report("chain of 5", chain(5))
    report("fan-out and join, 4 wide", fan_out(4))
    report("fan-out and join, 64 wide", fan_out(64))
    report("loop, steps 5 to 16", fan_out(2, loop=True), slice(5, 17))
    report("loop, steps 501 to 512", fan_out(2, loop=True), slice(501, 513))
