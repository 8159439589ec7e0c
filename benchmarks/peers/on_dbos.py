"""DBOS on PostgreSQL. Workflows are called directly, with no queue, and steps run in the caller's process.

rpc and chain5 are sync workflows on threads, which was faster. diamond must be async to run its branches together.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS

from benchmarks import workloads
from benchmarks.peers import host

POOL_SIZE = 20


@DBOS.step()
def agent(name, message):
    return workloads.work(name, message)


@DBOS.workflow()
def sequence(names, message):
    for name in names:
        message = agent(name, message)
        if not message["ok"]:
            break
    return message


@DBOS.step()
async def async_agent(name, message):
    return workloads.work(name, message)


@DBOS.workflow()
async def diamond(message):
    return await workloads.orchestrate(async_agent, "diamond", message)


async def caller(options):
    config = {"name": "bench", "system_database_url": host.start_postgres(options.sync), "log_level": "WARNING"}
    DBOS(config=config | {"enable_otlp": False, "db_engine_kwargs": {"pool_pre_ping": False}})
    DBOS.launch()
    loop, threads = asyncio.get_running_loop(), ThreadPoolExecutor(POOL_SIZE)

    async def run(workload, message):
        if workload == "diamond":
            return await diamond(message)
        return await loop.run_in_executor(
            threads, sequence, workloads.CHAIN[: 1 if workload == "rpc" else None], message
        )

    await host.take_turns(run, options)


if __name__ == "__main__":
    host.main(caller)
