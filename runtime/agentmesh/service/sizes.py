"""The limit on what a caller sends."""

from typing import Any

from agentmesh.calls import Outcome
from agentmesh.payloads import MAX_PAYLOAD_BYTES
from agentmesh.routing.events import Result, Started
from agentmesh.routing.judge import result_of
from agentmesh.service.refusal import Refusal


def sized(field: str, value: Any) -> Result:
    result = result_of(value)
    check_size(field, result.size)
    return result


def check_size(field: str, size: int) -> None:
    if size > MAX_PAYLOAD_BYTES:
        message = f"{field}: {size} bytes is over the limit of 32 MiB; send a reference to the data instead"
        raise Refusal(413, message, Outcome.POLICY_REJECTED)


def size_of(started: Started) -> int:
    return started.input.size + (started.values.size if started.values else 0)
