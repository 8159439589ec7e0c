"""nats-py's client, with two detours taken out of every message's way. They were over a tenth of a step's CPU."""

import asyncio
from contextlib import suppress

from nats.aio.client import Client
from nats.aio.msg import Msg


class DirectClient(Client):
    """Subscribers are called from the read loop, so they must never wait for an answer from the broker."""

    _is_flush_due = False

    def post(self, subject: str, data: bytes, reply: str, header: str = "") -> None:
        """In place of `publish`, its checks and the task that writes. Our subjects and headers hold no user's text.

        Nothing holds a writer back: whoever sends much also waits for the broker's answer.
        """
        if header:
            head = f"NATS/1.0\r\n{header}\r\n\r\n"
            line = f"HPUB {subject} {reply} {len(head)} {len(head) + len(data)}\r\n{head}"
        else:
            line = f"PUB {subject} {reply} {len(data)}\r\n"
        self._pending += line.encode(), data, b"\r\n"
        self._pending_data_size += len(line) + len(data) + 2
        if not self._is_flush_due:
            self._is_flush_due = True
            asyncio.get_running_loop().call_soon(self._flush_now)

    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        """In place of a queue and a task for each subscription. We read the headers of statuses alone."""
        subscription = self._subs.get(sid)
        if subscription and subscription._cb:
            status = await self._process_headers(headers) if headers and not data else None
            try:
                await subscription._cb(Msg(self, subject.decode(), reply.decode(), data, status))
            except Exception as error:
                await self._error_cb(error)

    def _flush_now(self) -> None:
        self._is_flush_due = False
        if self._pending and self.is_connected and self._transport:
            pending, self._pending, self._pending_data_size = self._pending, [], 0
            # If the connection has just broken, the read loop is about to find out.
            with suppress(OSError, RuntimeError):
                self._transport.write(b"".join(pending))
