"""Runs joins, loops, keyed sends, publishes and approvals through faults, then checks that every promise held."""

import argparse
import asyncio
import logging
import shutil
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

import uvloop

from agentmesh.tasks import every
from benchmarks.faults import checker
from benchmarks.faults.callers import Callers
from benchmarks.faults.injuries import Injuries
from benchmarks.faults.site import site
from benchmarks.harness import report

KEYS, FLOW_CALLERS = 64, 48
SETTLE_SECONDS = 180


async def storm(made, callers, options):
    """Runs and faults keep pace with each other, until there were enough of both."""
    done, random = Counter(), Random(options.seed)
    injuries = Injuries(made, random).weights(not options.no_full_disk)
    runs_a_fault = options.runs / options.faults

    def is_over():
        return len(done) == len(injuries) and done.total() >= options.faults and len(callers.accepted) >= options.runs

    async def call(action, *arguments):
        while not is_over():
            is_ahead = len(callers.accepted) > (done.total() + 10) * runs_a_fault
            await asyncio.sleep(1 if is_ahead else 0.1)
            await action(*arguments)

    async def injure(name):
        if await injuries[name][1]():
            done[name] += 1

    async with asyncio.TaskGroup() as group:
        for number in range(KEYS):
            group.create_task(call(callers.message, f"key {number}"))
        for _ in range(FLOW_CALLERS):
            group.create_task(call(callers.flow))
        while not is_over():
            is_ahead = done.total() > len(callers.accepted) / runs_a_fault + 10
            await asyncio.sleep(random.expovariate(1 / options.gap) * (4 if is_ahead else 1))
            # Rare kinds are favoured until each has come once.
            (name,) = random.choices(list(injuries), [w if done[kind] else 30 for kind, (w, _) in injuries.items()])
            group.create_task(injure(name))
    return done


async def settle(callers, logs):
    """Wait for every run to end. One whose agent died at each of its tries has rightly failed, and is retried."""
    deadline, retried = time.monotonic() + SETTLE_SECONDS, Counter()
    while time.monotonic() < deadline:
        await logs.catch_up()
        unfinished = {run: logged for run, logged in logs.runs.items() if logged.status != "completed"}
        queued = [await logs.queued(), *unfinished, *callers.accepted - logs.runs.keys()]
        if not any(queued):
            break
        for run, logged in unfinished.items():
            if logged.status == "failed" and any(
                cause in logged.error for cause in ("connection broke", "died each time")
            ):
                retried[run] += 1
                await callers.ask("POST", f"/v1/runs/{run}/retry?wait=none")
        await asyncio.sleep(1)
    return len(retried)


async def resumption_seconds(made, callers, label, agent, key):
    """The longest that a message takes when a sidecar is killed among them, with no other fault about."""

    async def timed(number):
        began, body = time.monotonic(), {"agent": agent, "key": key and f"{key} {number}", "payload": {"number": -1}}
        await callers.insist("POST", "/v1/send", body | {"idempotency_key": f"{label} {began} {number}"})
        return time.monotonic() - began

    await made.ready()
    made.signal(label, signal.SIGSTOP)  # So that it surely holds some of them when it dies.
    sends = asyncio.gather(*map(timed, range(32)))
    await asyncio.sleep(0.2)
    made.signal(label, signal.SIGKILL)
    return max(await sends)


async def main(options, folder):
    async with site(folder, options.servers, not options.no_full_disk) as made, asyncio.timeout(options.limit):
        callers, logs, began = Callers(made, Random(options.seed)), checker.Logs(made.bus), time.monotonic()
        approver = asyncio.create_task(every(0.2, callers.approve_all))
        done = await storm(made, callers, options)
        retried = await settle(callers, logs)
        approver.cancel()
        calls = checker.read_calls(made.calls_file)
        found = [*callers.surprises, *checker.violations(callers, calls, logs.runs)]
        print(*(f"{count:6} {name}" for name, count in sorted(done.items())), sep="\n")
        print(
            f"seed {options.seed}, {options.servers} NATS: "
            f"{done.total()} faults and {len(logs.runs)} runs in {time.monotonic() - began:.0f} s"
        )
        print(
            f"{len(calls)} calls, of which {checker.repeats(calls)} were repeats; "
            f"{len(callers.confirmed)} answers confirmed"
        )
        print(f"{retried} runs failed because their agent or sidecar died at every try, and were retried")
        print(*found[:20], f"{len(found)} violations", sep="\n", flush=True)
        for label, agent, key in [
            ("sidecar.right.0", "right", None),
            ("sidecar.ledger.0", "ledger", "resumed"),
        ] * options.resumptions:
            seconds = await resumption_seconds(made, callers, label, agent, key)
            report(
                f"{'keyed' if key else 'unkeyed'} work resumes after a killed sidecar",
                f"{seconds:.1f} s",
                "10 s",
                seconds <= 10,
            )
    return not found


parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
parser.add_argument("--seed", type=int, default=1, help="fixes the sequence of faults and requests, not their timing")
parser.add_argument("--faults", type=int, default=1000)
parser.add_argument("--runs", type=int, default=100_000)
parser.add_argument("--servers", type=int, choices=[1, 3], default=1)
parser.add_argument("--gap", type=float, default=0.7, help="mean seconds between faults")
parser.add_argument("--resumptions", type=int, default=1, help="how often to time the recovery from one kill")
parser.add_argument("--limit", type=float, default=3600, help="seconds after which it gives up")
parser.add_argument("--no-full-disk", action="store_true", help="leave out the one fault that needs root")
logging.getLogger("agentmesh.bus").setLevel(logging.ERROR)
scratch = Path(tempfile.mkdtemp(prefix="agentmesh-faults-"))
print(f"The processes' output is in {scratch}, which is kept if a check fails.", flush=True)
if not uvloop.run(main(parser.parse_args(), scratch)):
    raise SystemExit(1)
shutil.rmtree(scratch)
