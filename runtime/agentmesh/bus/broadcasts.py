"""Messages that are not stored: whoever is not listening misses them."""

from collections.abc import Callable

from nats.aio.msg import Msg

from agentmesh.bus.connection import Bus


async def listen(bus: Bus, channel: str, hear: Callable[[bytes], object]) -> None:
    async def take(message: Msg) -> None:
        hear(message.data)

    await bus.subscribe(bus.channel(channel), take)
