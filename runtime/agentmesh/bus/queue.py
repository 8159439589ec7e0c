"""Takes messages from one work queue, which all replicas share. A message that is not acknowledged comes again."""

import itertools
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from nats.aio.msg import Msg

from agentmesh.bus.connection import Bus
from agentmesh.bus.streams import Stream
from agentmesh.tasks import Tasks, every

ACK_WAIT_SECONDS = 5
_PROGRESS_SECONDS = 1.0
_PULL_SECONDS = 3


class Taken(NamedTuple):
    data: bytes
    deliveries: int
    """More than 1 if someone had the message before."""
    may_be_done: bool = False
    claim: Callable[[], bool] | None = None
    """To be called before the work begins. False if the message has become another replica's meanwhile."""


Handler = Callable[[Taken], Awaitable[float | None]]
"""Returns None when it is done with the message, or the seconds after which the message should come again."""


class Queue:
    def __init__(self, bus: Bus, name: str, handle: Handler, window: Callable[[], int]) -> None:
        """`window` says how many messages may be held at a time."""
        self._bus = bus
        self._next = f"$JS.API.CONSUMER.MSG.NEXT.{bus.store.name(Stream.WORK)}.{name}"
        self._handle = handle
        self._window = window
        self._inbox = bus.new_inbox()
        self._numbers = itertools.count()
        self._pulls: dict[str, tuple[int, float]] = {}
        """For each open pull, oldest first: how many messages it may still bring, and until when."""
        self._held: dict[str, float] = {}
        self._is_open = False
        self._work, self._chores = Tasks(), Tasks()

    async def open(self) -> None:
        self._is_open = True
        self._subscription = await self._bus.subscribe(f"{self._inbox}.*", self._take)
        self._bus.on_reconnect.append(self._pulls.clear)
        self._chores.start(every(_PROGRESS_SECONDS, self._tick))

    async def close(self) -> None:
        """Take no more, and finish what is held."""
        self._is_open = False
        await self._bus.unsubscribe(self._subscription, drain=True)
        await self._work.finish()
        await self._chores.cancel()
        self._bus.on_reconnect.remove(self._pulls.clear)

    async def pull(self) -> None:
        asked = sum([count for count, _ in self._pulls.values()])
        room = self._window() - len(self._held) - asked
        # Only once half of the last pull is used up: a pull for each message would cost as much as the message.
        if room > 0 and room >= asked and self._is_open and self._bus.is_connected:
            reply = f"{self._inbox}.{next(self._numbers)}"
            self._pulls[reply] = room, time.monotonic() + _PULL_SECONDS + 0.5
            await self._bus.send(self._next, b'{"batch":%d,"expires":%d}' % (room, _PULL_SECONDS * 10**9), reply)

    async def _take(self, message: Msg) -> None:
        if not message.reply:
            # A status ends its pull. After any but a plain expiry, the next tick is soon enough to pull again.
            self._pulls.pop(message.subject, None)
            if message.headers and message.headers.get("Status") == "408":
                await self.pull()
            return
        for reply, (count, until) in self._pulls.items():
            if count > 1:
                self._pulls[reply] = count - 1, until
            else:
                del self._pulls[reply]
            break
        self._held[message.reply] = time.monotonic()
        self._work.start(self._work_on(message))

    async def _work_on(self, message: Msg) -> None:
        again_in: float | None = ACK_WAIT_SECONDS
        try:
            again_in = await self._handle(Taken(message.data, ack_numbers(message.reply).deliveries))
        finally:
            del self._held[message.reply]
            await self._bus.send(message.reply, b"" if again_in is None else b'-NAK {"delay":%d}' % (again_in * 10**9))
            await self.pull()

    async def _tick(self) -> None:
        now = time.monotonic()
        for reply, since in list(self._held.items()):
            if now - since > _PROGRESS_SECONDS / 2:
                await self._bus.send(reply, b"+WPI")
        for reply in [reply for reply, (_, until) in self._pulls.items() if until < now]:
            del self._pulls[reply]
        await self.pull()


class AckNumbers(NamedTuple):
    deliveries: int
    stream_seq: int
    consumer_seq: int
    nanoseconds: int


def ack_numbers(reply: str) -> AckNumbers:
    """What the server wrote into a message's reply subject, in its short form or its long one."""
    tokens = reply.split(".")
    return AckNumbers(*map(int, tokens[4:8] if len(tokens) == 9 else tokens[6:10]))


async def delivered_through(bus: Bus, name: str) -> int:
    """Every message of the queue after this sequence has never been taken."""
    info = await bus.store.api(f"CONSUMER.INFO.{bus.store.name(Stream.WORK)}.{name}")
    return int(info["delivered"]["stream_seq"])
