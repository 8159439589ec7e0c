"""AgentLane over gRPC: a host, and a process for each agent, which the caller calls in turn. It stores nothing."""

import asyncio

from agentlane.messaging import AgentId
from agentlane.runtime import BaseAgent, MessageContext, WorkerAgentRuntime, WorkerAgentRuntimeHost, on_message

from benchmarks import workloads
from benchmarks.peers import host

ADDRESS = "127.0.0.1:50051"
MAILBOXES = 64


async def role(name):
    class Agent(BaseAgent):
        @on_message
        async def handle(self, payload: dict, context: MessageContext) -> object:
            return workloads.work(name, payload)

    if name == "host":
        runtime = WorkerAgentRuntimeHost(address=ADDRESS)
    else:
        runtime = WorkerAgentRuntime(host_address=ADDRESS, worker_count=MAILBOXES)
        runtime.register_factory(name, Agent)
    await runtime.start()
    (host.DATA / f"{name}.ready").touch()
    await asyncio.Future()


def start(*roles):
    for name in roles:
        host.spawn_role(name)
    host.wait_until(lambda: all((host.DATA / f"{name}.ready").exists() for name in roles), roles)


async def caller(options):
    start("host")
    start(*workloads.CHAIN)
    runtime = WorkerAgentRuntime(host_address=ADDRESS)
    await runtime.start()

    async def call(name, message):
        outcome = await runtime.send_message(
            message, recipient=AgentId.from_values(name, str(message["id"] % MAILBOXES))
        )
        assert outcome.status.value == "delivered", outcome
        return outcome.response_payload

    await host.take_turns(lambda workload, message: workloads.orchestrate(call, workload, message), options)


if __name__ == "__main__":
    host.main(caller, role)
