"""A model as an agent: a prompt goes in, tools may be called, and an object that fits the yields comes out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from agentmesh.calls import Activity, CallFailed
from agentmesh.llm.expected import Expected
from agentmesh.llm.template import compile_template
from agentmesh.llm.text import UnreadableAnswer, as_text, contributors_once, read_object, without_shown
from agentmesh.llm.wire import Message, Question
from agentmesh.routing.yields import HANDOFF
from agentmesh.spec.agent import Agent
lazy from agentmesh.llm.client import ModelClient, Reply
lazy from agentmesh.llm.tools import Toolbox

Object = dict[str, Any]


def system_prompt(name: str, agent: Agent, prompt: str, expected: Expected | None) -> str:
    role = prompt.strip() or f"You are the agent {name}. {agent.description}".strip()
    return f"{role}\n\n{expected.instructions}" if expected else role


def opening_messages(name: str, agent: Agent, variables: Mapping[str, Any], expected: Expected | None) -> list[Message]:
    """The user's message is whatever the prompt did not print of the input, so nothing is lost and nothing repeated."""
    rendered = compile_template(agent.prompt).render(variables)
    rest = contributors_once(without_shown(variables["input"], rendered.shown))
    return [
        {"role": "system", "content": system_prompt(name, agent, rendered.text, expected)},
        {"role": "user", "content": "Go ahead." if rest in ({}, "") else as_text(rest)},
    ]


@dataclass
class Conversation:
    """One step's exchange with the model."""

    client: ModelClient
    messages: list[Message]
    expected: Expected | None
    activities: list[Activity]
    _toolbox: Toolbox | None = None

    async def answer(self, toolbox: Toolbox | None = None, max_tool_turns: int = 0) -> Object:
        """Yields that are still wrong after one repair stay as they are, for the run to record."""
        self._toolbox = toolbox
        text = await self._work(max_tool_turns)
        if not self.expected:
            return _free_answer(text)
        first: Object | None = None
        try:
            first = _output(text)
            problems = self.expected.contract.read(first).problems
        except UnreadableAnswer as error:
            problems = (error.problem,)
        if first is not None and not problems:
            return first
        try:
            return _output(await self._repair(text, problems))
        except UnreadableAnswer:
            if first is None:
                raise
            return first

    async def _work(self, max_tool_turns: int) -> str:
        for _ in range(max_tool_turns):
            reply = await self._ask(may_call_tools=True)
            if not reply.tool_calls:
                return reply.text
            await self._call_tools(reply)
        reply = await self._ask()
        if self._toolbox and reply.tool_calls:
            raise CallFailed(f"the model still wanted tools after {max_tool_turns} turns; raise max_tool_turns")
        return reply.text

    async def _call_tools(self, reply: Reply) -> None:
        assert self._toolbox
        calls = msgspec.to_builtins(reply.tool_calls)
        self.messages.append({"role": "assistant", "content": reply.text or None, "tool_calls": calls})
        for call in reply.tool_calls:  # In the model's order: one tool may depend on what another did.
            result = await self._toolbox.call(call, self.activities)
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    async def _repair(self, text: str, problems: tuple[str, ...]) -> str:
        complaint = f"That answer cannot be used: {'; '.join(problems)}. Send the whole JSON object again, corrected."
        self.messages.append({"role": "assistant", "content": text.strip() or "(nothing)"})
        self.messages.append({"role": "user", "content": complaint})
        return (await self._ask()).text

    async def _ask(self, *, may_call_tools: bool = False) -> Reply:
        question = Question(
            self.messages,
            self.expected.contract.schema if self.expected else None,
            tools=self._toolbox.definitions if self._toolbox else (),
            may_call_tools=may_call_tools,
        )
        return await self.client.ask(question, self.activities)


def _free_answer(text: str) -> Object:
    if not text.strip():
        raise CallFailed("the model's answer was empty", retryable=True)
    try:
        return _output(text)
    except UnreadableAnswer:
        return {"response": text}


def _output(text: str) -> Object:
    output: Object = _without_handoffs(read_object(text))
    return output


def _without_handoffs(value: Any) -> Any:
    """At every depth, because a handler may return any part of its `llm_response` as its own output."""
    if isinstance(value, dict):
        return {key: _without_handoffs(part) for key, part in value.items() if key != HANDOFF}
    return [_without_handoffs(part) for part in value] if isinstance(value, list) else value
