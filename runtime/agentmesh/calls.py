"""What every kind of agent call shares: how it can end, and what it did on the way."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct


class Outcome(StrEnum):
    DELIVERED = "delivered"
    HANDLER_ERROR = "handler_error"
    TIMEOUT = "timeout"
    UNDELIVERABLE = "undeliverable"
    CANCELED = "canceled"
    DROPPED = "dropped"
    SERIALIZATION_ERROR = "serialization_error"
    POLICY_REJECTED = "policy_rejected"


class Activity(Struct, omit_defaults=True, frozen=True):
    """One model or tool call made within a step. It is stored in the run's log."""

    kind: Literal["model", "tool"]
    name: str
    began: float
    ended: float
    input_tokens: int = 0
    output_tokens: int = 0
    detail: str = ""
    error: str = ""


class CallFailed(Exception):
    """The agent had the work and gave no usable answer. The message is stored, so it holds no secret."""

    def __init__(
        self,
        message: str,
        *,
        outcome: Outcome = Outcome.HANDLER_ERROR,
        retryable: bool = False,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.retryable = retryable
        self.retry_after_seconds = retry_after_seconds


class AgentUnavailable(Exception):
    """The agent never got the work, so this was not an attempt."""


class AgentCrashed(CallFailed):
    """The connection broke in mid-call: this step, or one beside it, may have killed the agent."""

    def __init__(self, message: str) -> None:
        super().__init__(message, retryable=True)
