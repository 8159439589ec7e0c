"""Bounds the calls that one replica makes at a time. Those who wait are served in order."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Slots:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.lent = 0
        """Seats given up for a while by steps that wait on their own sends."""
        self.taken: set[Seat] = set()
        self.entries = 0
        self._has_loner = False
        self._waiting: deque[tuple[Seat, asyncio.Future[None]]] = deque()

    def resize(self, limit: int) -> None:
        self.limit = limit
        self._admit()

    async def take(self, seat: Seat) -> None:
        if seat in self.taken:
            return
        if not self._waiting and self._fits(seat):
            self._seat(seat)
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append((seat, turn))
        try:
            await turn
        except asyncio.CancelledError:
            self.leave(seat)
            raise

    def leave(self, seat: Seat) -> None:
        if seat in self.taken:
            self.taken.remove(seat)
            self._has_loner = False
        self._admit()

    def _fits(self, seat: Seat) -> bool:
        return not self._has_loner and len(self.taken) < (1 if seat.alone else self.limit)

    def _seat(self, seat: Seat) -> None:
        self.taken.add(seat)
        self.entries += 1
        self._has_loner = seat.alone

    def _admit(self) -> None:
        while self._waiting:
            seat, turn = self._waiting[0]
            if not turn.done():
                # A step whose sends end one after another may be in the line more than once.
                if seat.is_wanted and seat not in self.taken:
                    if not self._fits(seat):
                        return
                    self._seat(seat)
                turn.set_result(None)
            self._waiting.popleft()


class Seat:
    """One call's slot. A seat taken `alone` keeps every other call out."""

    def __init__(self, slots: Slots, *, alone: bool) -> None:
        self.alone = alone
        self.loans = 0
        self._slots = slots
        self._in_use = False

    @property
    def is_wanted(self) -> bool:
        return self._in_use and not self.loans

    async def __aenter__(self) -> None:
        self._in_use = True
        await self._slots.take(self)

    async def __aexit__(self, *_: object) -> None:
        self._in_use = False
        self._slots.leave(self)

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Give the slot up while the step waits, however many sends it waits on."""
        self.loans += 1
        self._slots.lent += self.loans == 1
        self._slots.leave(self)
        try:
            yield
        finally:
            self.loans -= 1
            self._slots.lent -= self.loans == 0
            if self.is_wanted:
                await self._slots.take(self)
