"""The chat completions API as pure functions: what is sent, and what its answers and errors mean."""

import math
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from email.utils import parsedate_to_datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from agentmesh.calls import CallFailed
from agentmesh.llm.schema import Schema, strict
from agentmesh.llm.text import excerpt
from agentmesh.spec.mesh import Model

Message = dict[str, Any]

_MAX_RETRY_AFTER_SECONDS = 120.0
_OTHER_TOKEN_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_SPELLINGS = {
    "temperature": ("temperature",),
    "max_tokens": ("max_tokens",),
    "max_completion_tokens": ("max_completion_tokens",),
    "response_format": ("response_format", "json_schema", "json_object"),
}


class Question(Struct, frozen=True):
    messages: Sequence[Message]
    schema: Schema | None = None
    temperature: float | None = None
    """Used unless the model's settings give one."""
    tools: Sequence[dict[str, Any]] = ()
    may_call_tools: bool = False


class Function(Struct, frozen=True):
    name: str
    arguments: str = ""


class ToolCall(Struct, frozen=True):
    id: str
    function: Function
    type: str = "function"


class _Answer(Struct):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[ToolCall] | None = None


class Choice(Struct):
    message: _Answer
    finish_reason: str | None = None


class Usage(Struct):
    prompt_tokens: Annotated[int, Meta(ge=0)] | None = None
    completion_tokens: Annotated[int, Meta(ge=0)] | None = None


class Completion(Struct):
    choices: Annotated[list[Choice], Meta(min_length=1)]
    usage: Usage | None = None


def parameters(question: Question, model: Model, refused: AbstractSet[str]) -> dict[str, Any]:
    """Everything in a request but the model's name, less what this endpoint is known to refuse."""
    token_field: str = model.max_tokens_field
    asked = {
        "messages": question.messages,
        "temperature": question.temperature if model.temperature is None else model.temperature,
        _OTHER_TOKEN_FIELD[token_field] if token_field in refused else token_field: model.max_tokens,
        # Some servers turn a format into a grammar, which leaves no way to call a tool.
        "response_format": None if question.may_call_tools else _response_format(question.schema, model),
        "tools": question.tools or None,
        "tool_choice": "none" if question.tools and not question.may_call_tools else None,
    }
    return {name: value for name, value in asked.items() if value is not None and name not in refused}


def _response_format(schema: Schema | None, model: Model) -> dict[str, Any] | None:
    if schema is None or model.response_format == "prompt":
        return None
    if model.response_format == "json":
        return {"type": "json_object"}
    exact = strict(schema)
    return {"type": "json_schema", "json_schema": {"name": "answer", "strict": bool(exact), "schema": exact or schema}}


def refused_parameter(status: int, body: str, sent: Mapping[str, Any], refused: AbstractSet[str]) -> str | None:
    """The parameter that an error names, if a request can do without it. The token limit is renamed, never dropped."""
    if status not in (400, 422):
        return None
    said = body.lower()
    spare = (name for name in _SPELLINGS if name in sent and _OTHER_TOKEN_FIELD.get(name) not in refused)
    return next((name for name in spare if any(word in said for word in _SPELLINGS[name])), None)


def status_failure(status: int, body: str, headers: Mapping[str, str], now: float) -> CallFailed:
    retryable = (status in (408, 429) or status >= 500) and "insufficient_quota" not in body
    return CallFailed(
        f"the model's endpoint answered {status}: {excerpt(body, 500)}",
        retryable=retryable,
        retry_after_seconds=_retry_after_seconds(headers, now) if retryable else None,
    )


def _retry_after_seconds(headers: Mapping[str, str], now: float) -> float | None:
    text = headers.get("retry-after", "")
    for read in (
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(text),
        lambda: parsedate_to_datetime(text).timestamp() - now,
    ):
        try:
            seconds: float = read()  # type: ignore[no-untyped-call]
        except ValueError, OverflowError:
            continue
        if not math.isnan(seconds):
            return min(max(seconds, 0.0), _MAX_RETRY_AFTER_SECONDS)
    return None


def unfinished(choice: Choice) -> str | None:
    """Why an answer cannot be used. Asking the same again would not help."""
    if choice.message.refusal:
        return f"the model refused: {choice.message.refusal}"
    if choice.finish_reason == "content_filter":
        return "the endpoint's content filter stopped the model's answer"
    if choice.finish_reason == "length":
        said = choice.message.content or ""
        return f"the model's answer was cut off; raise the model's max_tokens, or ask for less; it said: {said}"
    return None
