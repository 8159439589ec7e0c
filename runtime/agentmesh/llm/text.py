"""How data becomes part of a prompt, and how an answer becomes data again."""

import re
from collections.abc import Container
from typing import Any, Literal

import msgspec

from agentmesh.calls import CallFailed
from agentmesh.payloads import BadJson, read_json

Stage = Literal["json-parse", "shape"]

_EXCERPT_CHARS = 2000
_LINE_BREAKS_THAT_JSON_KEEPS = re.compile(r"[\x85\u2028\u2029]")
_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class UnreadableAnswer(CallFailed):
    """The model answered, but not with the JSON that it was asked for."""

    def __init__(self, stage: Stage, problem: str, raw_output: str) -> None:
        super().__init__(f"the model's answer failed at {stage}: {problem}; it said: {excerpt(raw_output)!r}")
        self.stage = stage
        self.problem = problem
        self.raw_output = raw_output


def json_line(value: Any) -> str:
    """JSON that no reader takes for more than one line, so data cannot pose as the prompt's own words."""
    text = msgspec.json.encode(value).decode()
    return _LINE_BREAKS_THAT_JSON_KEEPS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json_line(value)


def excerpt(text: str, chars: int = _EXCERPT_CHARS) -> str:
    return text if len(text) <= chars else f"{text[:chars]}… ({len(text) - chars} more characters)"


def read_object(answer: str) -> dict[str, Any]:
    """The JSON object that an answer consists of. A Markdown fence may surround it; prose may not."""
    fenced = _FENCE.fullmatch(answer.strip())
    try:
        value = read_json((fenced[1] if fenced else answer).encode())
    except BadJson as error:
        raise UnreadableAnswer("json-parse", f"it {error}", answer) from None
    if not isinstance(value, dict):
        raise UnreadableAnswer("shape", "it is JSON, but not an object", answer)
    return value


def contributors_once(value: Any) -> Any:
    """A join's input with each contributor once: by its yields or, if it has none, by its raw output."""
    match value:
        case {"upstream_yields": dict(yields), "upstream_results": dict(results)}:
            raw = {name: output for name, output in results.items() if not yields.get(name)}
            declared = {name: fields for name, fields in yields.items() if name not in raw}
            joined = value | {"upstream_yields": declared, "upstream_results": raw}
            return {key: part for key, part in joined.items() if part or not key.startswith("upstream_")}
    return value


def without_shown(value: Any, shown: Container[int], levels: int = 3) -> Any:
    """What is left of an input once the parts that a prompt printed are gone. Three levels reach a join's yields."""
    if id(value) in shown:
        return {}
    if not levels or not isinstance(value, dict):
        return value
    rest = {key: without_shown(part, shown, levels - 1) for key, part in contributors_once(value).items()}
    return {key: part for key, part in rest.items() if part != {} or value[key] == {}}
