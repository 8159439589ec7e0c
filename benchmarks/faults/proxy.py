"""A TCP proxy in front of a NATS server, whose connections can be cut, stalled or robbed of their acks."""

import asyncio
import re
from contextlib import suppress

_ACK = re.compile(rb"(?m)^PUB \$JS\.ACK\.\S+ +0\r\n\r\n")


class Link:
    def __init__(self, client, server):
        self._client, self._server = client, server
        self.outward, self.inward = asyncio.Event(), asyncio.Event()
        self.loses_acks = False
        self.outward.set()
        self.inward.set()

    async def carry(self):
        await asyncio.gather(
            self._pump(self._client, self._server, self.outward), self._pump(self._server, self._client, self.inward)
        )

    def cut(self):
        for _, writer in (self._client, self._server):
            writer.transport.abort()

    async def _pump(self, source, target, is_open):
        with suppress(OSError, RuntimeError):
            while data := await source[0].read(2**18):
                await is_open.wait()
                target[1].write(_ACK.sub(b"", data) if self.loses_acks else data)
                await target[1].drain()
        self.cut()


class Proxy:
    def __init__(self, port, server_port):
        self.port, self._server_port = port, server_port
        self.links = []

    async def open(self):
        self._listener = await asyncio.start_server(self._accept, "127.0.0.1", self.port)

    def close(self):
        self._listener.close()
        for link in self.links:
            link.cut()

    async def _accept(self, *client):
        try:
            link = Link(client, await asyncio.open_connection("127.0.0.1", self._server_port))
        except OSError:
            client[1].close()
            return
        self.links.append(link)
        try:
            await link.carry()
        finally:
            self.links.remove(link)
