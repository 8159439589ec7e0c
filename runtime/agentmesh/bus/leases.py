"""Shares numbered partitions among the live members of a group, each to one member at a time.

Members beat once a second, by broadcast, so nothing is stored at rest. Who holds what is one row, changed by
compare-and-set. A member counts time in echoes of its own beats: while it is cut off or paused, it takes nobody for
dead. It trusts its own leases for less time than the others wait for it.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from hashlib import blake2b

from nats.aio.msg import Msg

from agentmesh.bus.connection import Bus
from agentmesh.bus.errors import BusError, BusUnavailable
from agentmesh.bus.formats import Versioned, decode, encode
from agentmesh.bus.streams import Stream
from agentmesh.tasks import Tasks, every

_BEAT_SECONDS = 1.0
_TRUST_SECONDS = 3.5
_DEAD_AFTER_BEATS = 5


class _Row(Versioned):
    holders: dict[str, list[int]]
    orphans: list[int] = []
    """Partitions whose holder died, and that nobody has taken since."""


class Leases:
    def __init__(
        self, bus: Bus, group: str, partitions: int, on_gain: Callable[[set[int]], None], is_busy: Callable[[int], bool]
    ) -> None:
        """`on_gain` is told which of the gained partitions a dead member held. A busy partition is not handed over."""
        self._bus = bus
        self._key, self._channel = f"leases.{group}", bus.channel(f"group.{group}")
        self._partitions = range(partitions)
        self._on_gain, self._is_busy = on_gain, is_busy
        self._me = secrets.token_hex(6)
        self._clock = 0
        self._heard: dict[str, int] = {}
        self._leaving: set[str] = set()
        self._trusted_until = 0.0
        self._held: set[int] = set()
        self._is_settled = False
        self._is_leaving = False
        self._stirred = asyncio.Event()
        self._tasks = Tasks()

    def holds(self, partition: int) -> bool:
        return partition in self._held and time.monotonic() < self._trusted_until

    async def join(self) -> None:
        self._subscription = await self._bus.subscribe(self._channel, self._hear)
        self._tasks.start(every(_BEAT_SECONDS, self._beat))
        self._tasks.start(every(0.02, self._rebalance_when_stirred))

    def begin_leaving(self) -> None:
        """Hand each partition over as soon as it is idle."""
        self._is_leaving, self._held = True, set()
        self.stir()

    async def leave(self) -> None:
        self.begin_leaving()
        await self._tasks.cancel()
        with suppress(BusError):
            await self._rebalance()
        await self._say("gone")
        await self._bus.unsubscribe(self._subscription)

    def stir(self) -> None:
        self._is_settled = False
        self._stirred.set()

    def note_idle(self) -> None:
        if not self._is_settled:
            self._stirred.set()

    async def _beat(self) -> None:
        await self._say("beat")
        self.note_idle()

    async def _say(self, word: str) -> None:
        await self._bus.send(self._channel, f"{word} {self._me} {time.monotonic()} {int(self._is_leaving)}".encode())

    async def _hear(self, message: Msg) -> None:
        if message.reply:
            await self._bus.send(message.reply, b"here")
            return
        word, member, sent_at, is_leaving = message.data.decode().split()
        if member == self._me:
            if word == "beat":
                self._hear_echo(float(sent_at))
        elif word == "gone":
            self._heard.pop(member, None)
            self._leaving.discard(member)
            self.stir()
        else:
            is_new = member not in self._heard
            if is_new or word == "moved" or (is_leaving == "1" and member not in self._leaving):
                self.stir()
            self._heard[member] = self._clock
            if is_leaving == "1":
                self._leaving.add(member)
            if is_new:
                await self._say("hello")

    def _hear_echo(self, sent_at: float) -> None:
        self._clock += 1
        if time.monotonic() >= self._trusted_until:
            self._held = set()
            self.stir()
        self._trusted_until = sent_at + _TRUST_SECONDS
        for member in [member for member, heard in self._heard.items() if self._clock - heard > _DEAD_AFTER_BEATS]:
            del self._heard[member]
            self._leaving.discard(member)
            self.stir()

    async def _rebalance_when_stirred(self) -> None:
        await self._stirred.wait()
        self._stirred.clear()
        await self._rebalance()

    async def _rebalance(self) -> None:
        stored = await self._bus.store.last(Stream.META, self._key)
        row = decode(stored.data, _Row) if stored else _Row({})
        before = row.holders
        # A holder that we have never heard gets as long as any other to be heard.
        is_listening = self._clock <= _DEAD_AFTER_BEATS
        alive = {
            member: held
            for member, held in before.items()
            if member in self._heard or member == self._me or is_listening
        }
        staying = (self._heard.keys() - self._leaving) | (set() if self._is_leaving else {self._me})
        due = {p for p in self._partitions if _due_to(p, staying) == self._me}
        self._held &= due.intersection(alive.get(self._me, ()))
        mine = _share(self._me, alive, due, self._is_busy)
        after = {member: held for member, held in (alive | {self._me: sorted(mine)}).items() if held}
        orphans = {*row.orphans, *(p for member, held in before.items() if member not in alive for p in held)}
        if after != before:
            data = encode(_Row(after, sorted(orphans - mine)))
            await self._bus.store.put(Stream.META, self._key, data, after=stored.seq if stored else 0)
            await self._say("moved")
        self._is_settled = mine == due and not self._stirred.is_set()
        gained = set() if self._is_leaving else (mine & due) - self._held
        if gained:
            self._held |= gained
            self._on_gain(gained & orphans)


async def has_members(bus: Bus, group: str) -> bool:
    try:
        return bool(await bus.request(bus.channel(f"group.{group}"), b"", timeout=1.0))
    except BusUnavailable:
        return False


async def has_holders(bus: Bus, group: str) -> bool:
    stored = await bus.store.last(Stream.META, f"leases.{group}")
    return stored is not None and bool(decode(stored.data, _Row).holders)


def _due_to(partition: int, members: Collection[str]) -> str | None:
    """Rendezvous hashing: a member that comes or goes moves only its own share."""
    return max(
        members, key=lambda member: blake2b(f"{member}{partition}".encode(), digest_size=8).digest(), default=None
    )


def _share(me: str, holders: Mapping[str, list[int]], due: set[int], is_busy: Callable[[int], bool]) -> set[int]:
    theirs = {partition for member, held in holders.items() if member != me for partition in held}
    return (due - theirs) | set(filter(is_busy, holders.get(me, ())))
