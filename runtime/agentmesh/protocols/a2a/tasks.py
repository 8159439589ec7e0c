"""A mesh as a card, and a run as a task."""

from typing import Any

from a2a import types
from a2a.types import TaskState
from google.protobuf.timestamp_pb2 import Timestamp
from msgspec import json

from agentmesh.protocols.a2a.parts import JSON, TEXT, part_of
from agentmesh.protocols.entrances import description_of, entrances
from agentmesh.routing.history import StepReport
from agentmesh.routing.plan import Plan
from agentmesh.routing.state import Status
from agentmesh.service.messages import RunAnswer

STATES = {
    Status.RUNNING: TaskState.TASK_STATE_WORKING,
    Status.WAITING: TaskState.TASK_STATE_INPUT_REQUIRED,
    Status.COMPLETED: TaskState.TASK_STATE_COMPLETED,
    Status.FAILED: TaskState.TASK_STATE_FAILED,
    Status.CANCELED: TaskState.TASK_STATE_CANCELED,
}
WAITS_FOR_APPROVER = "agentmesh.dev/waits-for-approver"
"""In the metadata of a status message: the input that is required is not the caller's to give."""
_VERSIONS = ("1.0", "0.3")


def card_of(plan: Plan, url: str) -> types.AgentCard:
    bearer = types.SecurityScheme(http_auth_security_scheme=types.HTTPAuthSecurityScheme(scheme="Bearer"))
    return types.AgentCard(
        name=plan.mesh.name,
        description=description_of(plan.mesh),
        version=plan.revision,
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version) for version in _VERSIONS
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"token": bearer},
        security_requirements=[types.SecurityRequirement(schemes={"token": types.StringList()})],
        default_input_modes=[JSON, TEXT],
        default_output_modes=[JSON, TEXT],
        skills=[
            types.AgentSkill(id=name, name=name, description=description, tags=[plan.mesh.name])
            for name, description in entrances(plan).items()
        ],
    )


def task_of(answer: RunAnswer, at: float) -> types.Task:
    """One artifact for each agent in the run's result, once the run has ended."""
    status = types.TaskStatus(state=STATES[answer.status], timestamp=_timestamp(at))
    if parts := _status_parts(answer):
        status.message.CopyFrom(_message(answer, answer.status, parts))
    if answer.status == Status.WAITING:
        status.message.metadata[WAITS_FOR_APPROVER] = True
    result = {} if answer.status in (Status.RUNNING, Status.WAITING) else answer.result
    artifacts = [
        types.Artifact(artifact_id=agent, name=agent, parts=[_part(yields)]) for agent, yields in result.items()
    ]
    return types.Task(id=answer.run_id, context_id=answer.session_id, status=status, artifacts=artifacts)


def updates_to(task: types.Task) -> list[types.TaskArtifactUpdateEvent | types.TaskStatusUpdateEvent]:
    """The events that bring a stream's reader to this state of the task."""
    return [
        *(
            types.TaskArtifactUpdateEvent(task_id=task.id, context_id=task.context_id, artifact=one, last_chunk=True)
            for one in task.artifacts
        ),
        types.TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=task.status),
    ]


def progress_of(answer: RunAnswer, step: StepReport) -> types.TaskStatusUpdateEvent:
    message = _message(answer, str(step.id), [types.Part(text=f"{step.agent}: {step.status}")])
    status = types.TaskStatus(state=STATES[Status.RUNNING], message=message, timestamp=_timestamp(step.ended_at or 0))
    return types.TaskStatusUpdateEvent(task_id=answer.run_id, context_id=answer.session_id, status=status)


def _status_parts(answer: RunAnswer) -> list[types.Part]:
    text = "The run waits for a person's answer." if answer.status == Status.WAITING else answer.error
    is_news = answer.reply and (answer.status != Status.COMPLETED or answer.reply != answer.result)
    return [*([types.Part(text=text)] if text else []), *([_part({"reply": answer.reply})] if is_news else [])]


def _message(answer: RunAnswer, name: str, parts: list[types.Part]) -> types.Message:
    return types.Message(
        message_id=f"{answer.run_id}-{name}",
        task_id=answer.run_id,
        context_id=answer.session_id,
        role=types.Role.ROLE_AGENT,
        parts=parts,
    )


def _part(stored: Any) -> types.Part:
    return part_of(json.decode(json.encode(stored)))


def _timestamp(seconds: float) -> Timestamp:
    return Timestamp(seconds=int(seconds), nanos=int(seconds % 1 * 1000) * 10**6)
