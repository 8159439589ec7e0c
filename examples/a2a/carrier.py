"""Somebody else's agent, written with the A2A SDK alone: `python carrier.py [PORT]` quotes for parcels."""

import math
import sys

import uvicorn
from a2a import helpers, types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette


class Carrier(AgentExecutor):
    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(helpers.new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        (parcel,) = helpers.get_data_parts(context.message.parts)
        await task.add_artifact([helpers.new_data_part({"cents": 400 + 150 * math.ceil(parcel["kilos"])})])
        await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


port = int(sys.argv[1]) if sys.argv[1:] else 9999
card = types.AgentCard(
    name="carrier",
    description="Quotes for parcels.",
    version="1",
    supported_interfaces=[
        types.AgentInterface(url=f"http://127.0.0.1:{port}/", protocol_binding="JSONRPC", protocol_version="1.0")
    ],
    capabilities=types.AgentCapabilities(),
    default_input_modes=["application/json"],
    default_output_modes=["application/json"],
    skills=[types.AgentSkill(id="quote", name="quote", description="The price of a parcel.", tags=["shipping"])],
)
handler = DefaultRequestHandler(Carrier(), InMemoryTaskStore(), card)
app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
uvicorn.run(app, port=port, log_level="warning")
