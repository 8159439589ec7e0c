"""Closed-loop load, with the CPU and memory of every process that takes part. The peers use this too."""

import asyncio
import time
from contextlib import suppress

import psutil

MAX_RUNS = 200_000
DRAIN_SECONDS = 60


class Meter:
    """`pids` gives the top process of each group by label. Their descendants count, and so does this process."""

    def __init__(self, pids):
        self._pids = pids

    def cpu_seconds(self):
        groups = {label: sum(map(_cpu_seconds, processes)) for label, processes in self._groups().items()}
        return groups | {"caller": time.process_time()}

    def rss_mib(self):
        """Of each group's largest process."""
        return {label: max(p.memory_info().rss for p in group) / 2**20 for label, group in self._groups().items()}

    def _groups(self):
        groups = {"caller": [psutil.Process()]}
        for label, pid in self._pids().items():
            top = psutil.Process(pid)
            groups[label] = [top, *top.children(recursive=True)]
        return groups


async def load(run_once, meter, callers, seconds=None, runs=MAX_RUNS):
    """Each caller awaits `run_once()` again and again, for the seconds or until the runs are made."""
    latencies, tickets = [], iter(range(runs))

    async def caller():
        for _ in tickets:
            began = time.perf_counter()
            if seconds and began > start + seconds:
                return
            await run_once()
            latencies.append(time.perf_counter() - began)

    cpu_before, busy_before, start = meter.cpu_seconds(), _machine_busy_seconds(), time.perf_counter()
    await asyncio.wait_for(asyncio.gather(*(caller() for _ in range(callers))), seconds and seconds + DRAIN_SECONDS)
    wall, busy = time.perf_counter() - start, _machine_busy_seconds() - busy_before
    cpu = {label: used - cpu_before.get(label, 0) for label, used in meter.cpu_seconds().items()}
    latencies.sort()
    count = len(latencies)
    return {
        "runs": count,
        "runs_per_s": count / wall,
        "p50_ms": latencies[count // 2] * 1e3,
        "p99_ms": latencies[int(count * 0.99)] * 1e3,
        "cpu_ms": sum(cpu.values()) / count * 1e3,
        "cpu_ms_by_process": {label: used / count * 1e3 for label, used in cpu.items()},
        "other_cores_busy": max(0, busy - sum(cpu.values())) / wall,
    }


def _cpu_seconds(process):
    """Linux's clock of a process counts all of its threads to the nanosecond."""
    with suppress(psutil.NoSuchProcess, OSError):
        ended_children = process.cpu_times()
        return (
            time.clock_gettime((~process.pid << 3) | 2) + ended_children.children_user + ended_children.children_system
        )
    return 0.0


def _machine_busy_seconds():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq + times.steal
