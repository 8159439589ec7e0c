"""Whether new work is taken. Limits apply here alone: once accepted, a run is never refused."""

import asyncio
import math
import shutil
import time
from collections import Counter, deque
from dataclasses import dataclass
from difflib import get_close_matches

from agentmesh.bus.store import Store
from agentmesh.bus.streams import Stream
from agentmesh.calls import Outcome
from agentmesh.routing.plan import Plan
from agentmesh.routing.topology import reach
from agentmesh.service.refusal import Refusal
from agentmesh.tasks import Refreshed

MAX_SHARE_USED = 0.8
"""The rest of the quota is for the work that was accepted."""
MIN_FREE_BYTES = 256 * 2**20
_FRESH_SECONDS = 0.5
_LARGE_BYTES, _WRITING_SECONDS = 2**20, 2.0
"""A measurement may miss a large payload that is still being written, so for this long it is counted besides."""


@dataclass
class Load:
    depths: Counter[str]
    """Unfinished steps by agent, counting those admitted since they were read."""
    room_bytes: float
    """What new work may still take of the quota or the disk."""


class Admission:
    def __init__(self, store: Store, data_dir: str = "") -> None:
        self._store = store
        self._data_dir = data_dir
        self._writing: deque[tuple[float, int]] = deque()
        self.load = Refreshed(self._measure, _FRESH_SECONDS)

    async def admit(self, plan: Plan, agents: list[str], *, routed: bool, size_bytes: int) -> None:
        """With `routed`, the queues that the agents' routes lead to count too."""
        load = await self.load.get()
        if _why_full(plan, load, agents, routed, size_bytes):
            # What was admitted lately may well have finished.
            load = await self.load.refresh()
            if why := _why_full(plan, load, agents, routed, size_bytes):
                raise Refusal(429, why, Outcome.POLICY_REJECTED)
        for agent in agents:
            load.depths[agent] += 1
        load.room_bytes -= size_bytes
        if size_bytes > _LARGE_BYTES:
            self._writing.append((time.monotonic() + _WRITING_SECONDS, size_bytes))

    async def _measure(self) -> Load:
        unkeyed, keyed, (used, limit) = await asyncio.gather(
            self._store.counts(Stream.WORK), self._store.counts(Stream.KEYED), self._store.quota()
        )
        room = limit * MAX_SHARE_USED - used if limit else math.inf
        if self._data_dir:
            room = min(room, shutil.disk_usage(self._data_dir).free - MIN_FREE_BYTES)
        while self._writing and self._writing[0][0] < time.monotonic():
            self._writing.popleft()
        return Load(Counter(unkeyed) + Counter(keyed), room - sum(size for _, size in self._writing))


def check_callable(plan: Plan, agent: str) -> None:
    if agent not in plan.mesh.agents:
        names = get_close_matches(agent[:100], plan.mesh.agents) or list(plan.mesh.agents)[:10]
        raise Refusal(404, f"agent: no agent {agent[:100]!r}; choose from {', '.join(names)}", Outcome.UNDELIVERABLE)
    if agent in plan.topology.guarded:
        why = "it stands behind a person's approval"
    elif agent in plan.topology.gates:
        why = "only its wait_for gate starts it"
    else:
        return
    raise Refusal(
        403, f"agent: {agent!r} cannot be called directly, as {why}; start the run earlier", Outcome.POLICY_REJECTED
    )


def _why_full(plan: Plan, load: Load, starts: list[str], routed: bool, size_bytes: int) -> str:
    if size_bytes >= load.room_bytes:
        return "the mesh's storage is nearly full; try again later, shorten its retention, or give it more room"
    agents = plan.mesh.agents
    full = [
        name
        for name, depth in load.depths.items()
        if name in agents and depth >= agents[name].max_queued and not agents[name].agent_type
    ]
    ahead = reach(plan.topology.routes, starts) if full and routed else starts
    for name in full:
        if name in ahead:
            return f"the queue of {name!r} is full, at its max_queued of {agents[name].max_queued}; try again later"
    return ""
