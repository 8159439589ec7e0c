"""The bodies of requests and answers, as the HTTP API has them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agentmesh.calls import Outcome
from agentmesh.routing.state import Status

Wait = Literal["reply", "end", "none"]
Format = Literal["json", "protobuf", "bytes"]
Id = Annotated[str, Meta(min_length=1, max_length=1024)]
Key = Annotated[str, Meta(max_length=4096)]


class Request(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class RunRequest(Request):
    input: Any
    agent: Id | None = None
    context: dict[str, Any] | None = None
    session_id: Id | None = None
    idempotency_key: Id | None = None


class Message(Request, kw_only=True):
    """In the formats `protobuf` and `bytes`, the payload is base64 text."""

    payload: Any
    format: Format = "json"
    schema_name: Id | None = None
    content_type: Id | None = None
    message_id: Id | None = None
    correlation_id: Id | None = None
    idempotency_key: Id | None = None
    session_id: Id | None = None


class SendRequest(Message, kw_only=True):
    agent: Id
    key: Key | None = None
    timeout: Annotated[float, Meta(gt=0, le=365 * 86400)] | None = None


class PublishRequest(Message, kw_only=True):
    topic: Key
    route_key: Key = "default"


class CancelRequest(Request):
    reason: Annotated[str, Meta(max_length=1024)] = ""


class FeedbackRequest(Request):
    agent: Id
    success: bool


class RunAnswer(Struct):
    """`reply` is null until it is ready."""

    run_id: str
    status: Status
    reply: dict[str, Any] | None
    result: dict[str, Any]
    error: str | None
    session_id: str


class SendAnswer(Struct):
    """`status` is the outcome, or `running` or `waiting` if there is none yet. A refused send has no run."""

    status: str
    response: Any = None
    error: str | None = None
    run_id: str | None = None
    message_id: str | None = None
    correlation_id: str | None = None
    idempotency_key: str | None = None
    started_at: float | None = None
    ended_at: float | None = None


class PublishAnswer(Struct):
    enqueued_recipient_count: int
    message_id: str
    correlation_id: str
    run_ids: list[str]


class SessionAnswer(Struct):
    session_id: str
    input: Any
    agents: dict[str, Any]


class Approval(Struct):
    """A request that waits for a person."""

    id: str
    run_id: str
    agent: str
    description: str
    input: Any
    schema: dict[str, Any]
    """The JSON Schema of an answer's `yields`."""
    asked_at: float
    expires_at: float


class Problem(Struct, omit_defaults=True):
    error: str
    status: Outcome | None = None
