"""The A2A SDK's own server: `python remote_agent.py PORT`. A message's `do` says what its task does.

Each first segment of the path is an agent with another card or another fault. /seen lists what was received.
"""

import asyncio
import sys

import uvicorn
from a2a import helpers, types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse, StreamingResponse
from starlette.routing import Mount, Route

PORT, OTHER_PORT = map(int, sys.argv[1:])
seen, released, faults = [], asyncio.Event(), []


class Scripted(AgentExecutor):
    async def execute(self, context, event_queue):
        message, headers = context.message, context.call_context.state["headers"]
        data = helpers.get_data_parts(message.parts)
        given = data[0] if data else {"do": "echo"}
        seen.append(
            {"event": "start", "message": message.message_id, "task": context.task_id, "context": context.context_id}
            | {name: headers.get(name) for name in ("authorization", "traceparent")}
        )
        if given["do"] == "say":
            return await event_queue.enqueue_event(helpers.new_text_message(given["text"]))
        await event_queue.enqueue_event(helpers.new_task_from_user_message(message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if given["do"] == "stop":
            words = task.new_agent_message([types.Part(text=f"sorry, {headers.get('authorization')}")])
            return await task.update_status(types.TaskState.Value(given["state"]), words)
        await task.start_work()
        if given["do"] == "hold":
            await released.wait()
        await task.add_artifact(list(message.parts))
        return await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class Store(InMemoryTaskStore):
    async def save(self, task, context):
        if task.status.state == types.TaskState.TASK_STATE_CANCELED:
            seen.append({"event": "cancel", "task": task.id})
        await super().save(task, context)


def agent(name, *, binding="JSONRPC", version="1.0", mode="application/json", port=PORT, answer=None):
    url = f"http://127.0.0.1:{port}/{name}/rpc"
    card = types.AgentCard(
        name=name,
        description=name,
        version="1",
        supported_interfaces=[types.AgentInterface(url=url, protocol_binding=binding, protocol_version=version)],
        capabilities=types.AgentCapabilities(),
        default_input_modes=[mode],
        default_output_modes=[mode],
        skills=[types.AgentSkill(id=name, name=name, description=name, tags=[name])],
    )
    handler = DefaultRequestHandler(Scripted(), Store(), card)
    if answer:
        routes = [Route("/rpc", answer, methods=["POST"])]
    elif binding == "JSONRPC":
        routes = create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=version == "0.3")
    else:
        routes = create_rest_routes(handler, path_prefix="/rpc")
    return Mount(f"/{name}", routes=[*create_agent_card_routes(card), *routes])


async def nonsense(request):
    given = (await request.json())["params"]["message"]["parts"][0]["data"]
    if given["do"] == "stall":
        await asyncio.Future()
    if given["do"] == "flood":
        return StreamingResponse(b" " * 2**20 for _ in range(50))
    return (HTMLResponse if isinstance(given["body"], str) else JSONResponse)(given["body"], int(given["status"]))


async def release(request):
    released.set()
    released.clear()
    return JSONResponse({})


async def add_faults(request):
    faults.extend(await request.json())
    return JSONResponse(len(faults))


agents = Starlette(
    routes=[
        Route("/seen", lambda request: JSONResponse(seen)),
        Route("/release", release, methods=["POST"]),
        Route("/faults", add_faults, methods=["POST"]),
        agent("plain"),
        agent("rest", binding="HTTP+JSON"),
        agent("old", version="0.3"),
        agent("wordy", mode="text/plain"),
        agent("elsewhere", port=OTHER_PORT),
        agent("nonsense", answer=nonsense),
        agent("old_nonsense", version="0.3", answer=nonsense),
    ]
)


async def app(scope, receive, send):
    if faults and scope["path"] == "/plain/rpc":
        status, body = faults.pop(0)
        return await JSONResponse(body, status)(scope, receive, send)
    return await agents(scope, receive, send)


# By default it closes an idle connection just when httpx would last use it again.
uvicorn.run(app, port=PORT, log_level="critical", lifespan="off", timeout_keep_alive=600)
