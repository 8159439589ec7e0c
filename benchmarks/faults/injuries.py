"""The faults. Each returns whether it took place, and heals by itself."""

import asyncio
import os
import shutil
import signal
from contextlib import suppress
from functools import partial

from agentmesh.bus.errors import BusError
from agentmesh.bus.streams import Stream

CRASH_POINTS = {
    "1, answered and not recorded": ("before", "log"),
    "2, recorded and nothing sent": ("after", "log"),
    "3, before a delivery": ("before", "work"),
    "4, between deliveries": ("after", "work"),
    "5, before the ack": ("before", "ack"),
}


class Injuries:
    def __init__(self, site, random):
        self._site, self._random = site, random
        self._trap, self._broker = asyncio.Lock(), asyncio.Lock()

    def weights(self, with_full_disk):
        """By name: how often, and what."""
        return {
            "kill a sidecar": (14, partial(self.kill, "sidecar.")),
            "kill an agent": (12, partial(self.kill, "agent.")),
            "kill a gateway": (5, partial(self.kill, "gateway.")),
            "kill the NATS leader": (2, partial(self.on_leader, self.kill)),
            "pause a sidecar": (6, partial(self.pause, "sidecar.")),
            "pause an agent": (6, partial(self.pause, "agent.")),
            "pause a gateway": (3, partial(self.pause, "gateway.")),
            "pause the NATS leader": (1, partial(self.on_leader, self.pause)),
            "cut a connection": (14, self.cut),
            "stall a connection": (6, partial(self.stall, "outward", "inward")),
            "let writes succeed but time out": (6, partial(self.stall, "inward")),
            "lose acks": (8, self.lose_acks),
            **({"fill the disk": (0.7, self.fill_disk)} if with_full_disk else {}),
            **{f"crash at point {name}": (3, partial(self.crash, *point)) for name, point in CRASH_POINTS.items()},
        }

    async def kill(self, kind):
        return self._site.signal(self._pick(kind), signal.SIGKILL)

    async def pause(self, kind):
        label = self._pick(kind)
        took_place = self._site.signal(label, signal.SIGSTOP)
        await asyncio.sleep(self._random.uniform(0.5, 8))
        self._site.signal(label, signal.SIGCONT)
        return took_place

    async def on_leader(self, injury):
        """One server at a time: three promise nothing without two of them."""
        if self._broker.locked():
            return False
        async with self._broker:
            store = self._site.bus.store
            try:
                info = await store.api(
                    f"STREAM.INFO.{store.name(self._random.choice([Stream.LOG, Stream.WORK, Stream.KEYED]))}"
                )
            except BusError:
                return False
            took_place = await injury((info.get("cluster", {}).get("leader") or "nats-0").replace("-", "."))
            await asyncio.sleep(5)
            return took_place

    async def cut(self):
        if link := self._link():
            link.cut()
        return bool(link)

    async def stall(self, *directions):
        if link := self._link():
            for direction in directions:
                getattr(link, direction).clear()
            await asyncio.sleep(self._random.uniform(4.1, 7))
            for direction in directions:
                getattr(link, direction).set()
        return bool(link)

    async def lose_acks(self):
        links = [link for proxy in self._site.proxies for link in proxy.links]
        for is_losing in (True, False):
            for link in links:
                link.loses_acks = is_losing
            await asyncio.sleep(0.2)
        return bool(links)

    async def fill_disk(self):
        if self._broker.locked():
            return False
        async with self._broker:
            ballast = self._site.disk / "ballast"
            with ballast.open("wb") as file:
                for size in (shutil.disk_usage(self._site.disk).free - 2**24, *[2**16] * 1024):
                    with suppress(OSError):
                        await asyncio.to_thread(os.posix_fallocate, file.fileno(), ballast.stat().st_size, size)
            await asyncio.sleep(2)
            ballast.unlink()
            await asyncio.sleep(10)
            return True

    async def crash(self, when, write):
        if self._trap.locked():
            return False
        async with self._trap:
            crashes = self._site.crashes
            crashes.arm(self._random.choice(["*", "intake", "left", "right", "join"]), when, write)
            for _ in range(100):
                await asyncio.sleep(0.05)
                if not crashes.is_armed:
                    return True
            crashes.disarm()
            return False

    def _pick(self, kind):
        return self._random.choice([label for label in self._site.processes if label.startswith(kind)])

    def _link(self):
        links = [link for proxy in self._site.proxies for link in proxy.links]
        return self._random.choice(links) if links else None
