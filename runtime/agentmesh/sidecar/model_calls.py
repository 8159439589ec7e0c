"""The sidecar's door to `agentmesh.llm`. Only a sidecar whose agent needs a model imports it."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from agentmesh.calls import Activity, CallFailed
from agentmesh.llm import narration
from agentmesh.llm.agent import Conversation, opening_messages
from agentmesh.llm.client import ModelClient
from agentmesh.llm.expected import ACTIONS, expected_of
from agentmesh.llm.narration import Narrated
from agentmesh.llm.router import Router, RoutingDecision
from agentmesh.llm.template import compile_template
from agentmesh.protocols import extras
from agentmesh.spec.mesh import Mesh, Model
lazy from agentmesh.llm.tools import open_toolbox


class ModelCalls:
    """Each call takes the mesh of its own run, so runs on different revisions can share a sidecar."""

    def __init__(self) -> None:
        self._clients: dict[Model, ModelClient] = {}

    async def answer(
        self,
        mesh: Mesh,
        agent: str,
        input: Any,
        context: dict[str, Any],
        session: Callable[[], Awaitable[dict[str, Any]]],
        activities: list[Activity],
    ) -> dict[str, Any]:
        spec, values, as_manager = mesh.agents[agent], context.get("values") or {}, bool(context.get("escalation"))
        # The caller's values are at hand as `context.name`, but cannot pose as the runtime's own fields.
        variables = {"input": input, "context": {**values, "reviewed": None, **context}}
        if "session" in compile_template(spec.prompt).names:
            variables["session"] = await session()
        expected = expected_of(spec, values, as_manager=as_manager)
        messages = opening_messages(agent, spec, variables, expected)
        conversation = Conversation(self._client(mesh, agent), messages, expected, activities)
        if spec.tools:
            await _load_mcp()

            async with open_toolbox(spec.tools, context.get("idempotency_key", "")) as toolbox:
                output = await conversation.answer(toolbox, spec.max_tool_turns)
        else:
            output = await conversation.answer()
        if expected and (as_manager or not spec.yields):
            # The run reads the output by the declared yields alone, and would not unwrap these.
            output |= expected.contract.read(output).yields
        if as_manager and output.get("action") not in ACTIONS:
            raise CallFailed(f"the model gave no `action` as the manager; it must be one of {', '.join(ACTIONS)}")
        return output

    async def narrate(
        self,
        mesh: Mesh,
        agent: str,
        input: Any,
        output: dict[str, Any],
        taken: Sequence[str],
        candidates: Sequence[str],
        activities: list[Activity],
    ) -> Narrated:
        if not candidates:
            return Narrated((), "no agent is left for narration to add")
        described = {name: mesh.agents[name].description for name in candidates}
        hints = mesh.agents[agent].narration
        return await narration.narrate(self._client(mesh, agent), hints, described, input, output, taken, activities)

    async def route(
        self, mesh: Mesh, agent: str, opening: Any, said: Sequence[tuple[str, Any]], activities: list[Activity]
    ) -> RoutingDecision:
        return await Router.of(mesh, agent).decide(self._client(mesh, agent), opening, said, activities)

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()

    def _client(self, mesh: Mesh, agent: str) -> ModelClient:
        model = mesh.model_for(agent)
        if model not in self._clients:
            self._clients[model] = ModelClient(model)
        return self._clients[model]


async def _load_mcp() -> None:
    try:
        await extras.load("agentmesh.llm.tools", "mcp")
    except extras.MissingExtra as error:
        raise CallFailed(f"tools: {error}") from None
