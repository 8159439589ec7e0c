"""What the SDK raises."""

from agentmesh.sdk.messaging import DeliveryOutcome, DeliveryStatus


class MeshError(Exception):
    """A request was refused, or got no answer: then `http_status` is None, and it may have been carried out."""

    def __init__(
        self,
        message: str,
        http_status: int | None = None,
        status: DeliveryStatus | None = None,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.http_status = http_status
        self.status = status
        self.retry_after_seconds = retry_after_seconds


class DeliveryError(Exception):
    """A direct call ended in another way than `delivered`."""

    def __init__(self, message: str, outcome: DeliveryOutcome) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.status = outcome.status


class BadHandler(Exception):
    """What `handler` names cannot serve as one."""


class UnreadablePayload(Exception):
    """From a handler, it ends the delivery as `serialization_error`, with no retry."""
