"""What a remote agent's task or message means for its step."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from a2a import types
from a2a.helpers import get_message_text
from a2a.types import TaskState

from agentmesh.calls import CallFailed
from agentmesh.llm.secrets import Secret
from agentmesh.payloads import BadJson, read_json
from agentmesh.protocols.a2a.parts import value_of
from agentmesh.protocols.a2a.tasks import WAITS_FOR_APPROVER

_FAILURES = {
    TaskState.TASK_STATE_FAILED: "failed",
    TaskState.TASK_STATE_CANCELED: "was canceled",
    TaskState.TASK_STATE_REJECTED: "was rejected",
    TaskState.TASK_STATE_INPUT_REQUIRED: "asks for more input, which a step cannot give",
    TaskState.TASK_STATE_AUTH_REQUIRED: "asks for authorization, which a step cannot give",
}


def is_working(task: types.Task) -> bool:
    """Another mesh that waits for its own approver will go on without us."""
    is_busy = task.status.state in (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
    return is_busy or WAITS_FOR_APPROVER in task.status.message.metadata


def parts_of(task: types.Task, token: Secret) -> list[types.Part]:
    """Of a task that is no longer working. Without artifacts, its last words are its answer."""
    if task.status.state != TaskState.TASK_STATE_COMPLETED:
        what = _FAILURES.get(task.status.state, "has no state that A2A knows")
        raise CallFailed(f"its task {what}: {token.strike(get_message_text(task.status.message))[:500]}".rstrip(": "))
    said = [message for message in task.history[-1:] if message.role == types.Role.ROLE_AGENT]
    return (
        [part for artifact in task.artifacts for part in artifact.parts]
        or list(task.status.message.parts)
        or [part for message in said for part in message.parts]
    )


def output_of(parts: Sequence[types.Part], yields: Collection[str]) -> dict[str, Any]:
    try:
        value = value_of(parts)
    except (BadJson, ValueError) as error:
        raise CallFailed(f"a part of its answer cannot be read: {error}") from None
    if not isinstance(value, dict):
        return {"data": [value]}
    if yields and "text" not in yields and value.keys() == {"text"} and isinstance(value["text"], str):
        # An agent that can only write text has no other way to give what it is declared to yield.
        with suppress(BadJson):
            written = read_json(value["text"].encode())
            return written if isinstance(written, dict) else value
    return value
