import asyncio
import signal

from agentmesh.local import liveness
from agentmesh.local.programs import inherited_env
from agentmesh.local.supervisor import Program, Supervised


async def test_a_broker_is_restarted_once_it_has_turned_unhealthy_and_the_disk_has_room(tmp_path, monkeypatch):
    statuses, said, starts = [], [], asyncio.Queue()

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 %d X\r\n\r\n" % statuses.pop(0))
        writer.close()

    async def is_restarted_after(*answers, room_needed=0):
        monkeypatch.setattr(liveness, "MIN_FREE_BYTES", room_needed)
        statuses.extend(answers)
        said.clear()
        for _ in answers:
            await watch.probe()
        return any("unhealthy" in line for line in said)

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        program = Program(("sleep", "100"), inherited_env(), tmp_path, health=(server.sockets[0].getsockname()[1], "/"))
        broker = Supervised("nats", program, lambda _, line: said.append(line), lambda: starts.put_nowait(broker.pid))
        watch = liveness.Liveness(broker, tmp_path)
        try:
            first = await starts.get()
            assert not await is_restarted_after(503, 503, 503, 503)
            assert not await is_restarted_after(200, 503, 503, 200, 503, 503)
            assert not await is_restarted_after(503, 503, room_needed=2**70)
            assert await is_restarted_after(503)
            assert await starts.get() != first
            assert not await is_restarted_after(503, 503, 503, 503)
        finally:
            await broker.stop(signal.SIGKILL, 1)
