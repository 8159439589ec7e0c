"""What an agent's HTTP answer means for its step."""

from contextlib import suppress
from typing import Any

from agentmesh.calls import CallFailed, Outcome
from agentmesh.payloads import BadJson, read_json
from agentmesh.sidecar.http_client import Answer


def output_of(answer: Answer) -> dict[str, Any]:
    if not 200 <= answer.status < 300:
        raise failure_of(answer)
    try:
        output = read_json(answer.body)
    except BadJson as error:
        raise CallFailed(f"its answer {error}") from None
    if not isinstance(output, dict):
        raise CallFailed(f"its answer is {answer.body[:100].decode(errors='replace')}, where a JSON object is needed")
    return output


def failure_of(answer: Answer) -> CallFailed:
    said = answer.body[:500].decode(errors="replace").strip()
    with suppress(BadJson, LookupError, TypeError):
        said = str(read_json(answer.body[:16_384])["error"])[:500]
    return CallFailed(
        f"it answered {answer.status}: {said}".rstrip(": "),
        outcome=Outcome.SERIALIZATION_ERROR if answer.status == 415 else Outcome.HANDLER_ERROR,
        retryable=answer.status in (408, 429) or answer.status >= 500,
        retry_after_seconds=int(answer.retry_after)
        if answer.retry_after[:6].isdigit() and len(answer.retry_after) < 7
        else None,
    )
