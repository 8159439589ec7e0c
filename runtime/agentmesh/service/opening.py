"""Opens a run that was admitted: stores its start and sends its first step, or finds that it is a repeat."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from functools import partial
from hashlib import blake2b

from msgspec import json

from agentmesh.bus import blobs
from agentmesh.bus.connection import persist
from agentmesh.bus.errors import BusUnavailable
from agentmesh.bus.journal import Journal, opened
from agentmesh.bus.log import Position, position_of
from agentmesh.bus.store import Store
from agentmesh.bus.streams import DUPLICATE_WINDOW_SECONDS
from agentmesh.routing.events import Started
from agentmesh.routing.ids import RUN_ID_BYTES
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Origin
from agentmesh.service.messages import Request, Wait
from agentmesh.service.refusal import Refusal
from agentmesh.service.sizes import size_of

ACCEPT_SECONDS = 15.0
"""How long a caller's write waits for a broker that is away."""

Later = Callable[[], Awaitable[object]]


def new_run_id() -> str:
    return secrets.token_hex(RUN_ID_BYTES)


def fingerprint(request: Request) -> str:
    return blake2b(json.encode(request, order="sorted"), digest_size=16).hexdigest()


async def begin(
    journal: Journal, store: Store, plan: Plan, origin: Origin, started: Started, until: Wait
) -> tuple[Position, Later | None]:
    """The run, and how to record its start if that is not in the log yet."""
    record_start = partial(_record_start, journal, store, plan, origin, started)
    if until == "none" or not _can_skip_start_record(plan, origin, started):
        return await record_start(), None
    position, opening = opened(plan, origin, started)
    (step,) = position.state.active.values()
    await journal.effects.dispatch(journal.effects.envelope(step, position, opening=opening))
    return position, record_start


def _can_skip_start_record(plan: Plan, origin: Origin, started: Started) -> bool:
    """Whether the envelope alone can start the run. Its step's record then holds the start too, which saves a write.

    Nobody learns the run's id before it is in the log: a caller who has to wait long records the start after all.
    """
    is_plain = not (started.fingerprint or origin.session_id or origin.parent or _is_heavy(started))
    return is_plain and origin.agent not in plan.topology.humans


async def _record_start(journal: Journal, store: Store, plan: Plan, origin: Origin, started: Started) -> Position:
    async with asyncio.timeout(ACCEPT_SECONDS):
        # A repeat must not store its large payload a second time.
        is_heavy_repeat = started.fingerprint and _is_heavy(started) and await journal.log.position(origin.run)
        if origin.agent not in plan.mesh.agents or is_heavy_repeat:
            return await _found(journal, origin.run, started)
        base = opened(plan, origin, await _stowed(store, origin.run, started))
        return await journal.start(plan, base) or await _found(journal, origin.run, started)


def _is_heavy(started: Started) -> bool:
    return size_of(started) > blobs.MAX_INLINE_BYTES


async def _stowed(store: Store, run: str, started: Started) -> Started:
    values = started.values and await blobs.stow(store, run, started.values)
    return Started(await blobs.stow(store, run, started.input), values, started.fingerprint, at=started.at)


async def _found(journal: Journal, run: str, started: Started) -> Position:
    """The run is in the log already: by an earlier request, its first step, or a write of ours that got no answer."""
    records = await persist(partial(journal.log.read, run))
    if not records:
        raise BusUnavailable("the first run with this idempotency key is being removed")
    first = records[0][1].entries[0].event
    if not isinstance(first, Started) or first.fingerprint != started.fingerprint:
        raise Refusal(
            409, f"idempotency_key: it was used for another request (run {run}); send the same body, or a new key"
        )
    position = position_of(*records[-1])
    # Later, the broker would no longer know a second envelope for a duplicate, and the indexer has seen to it.
    if len(records) == 1 and time.time() - position.state.origin.at < DUPLICATE_WINDOW_SECONDS / 2:
        await journal.perform_again(*records[0], position)
    return position
