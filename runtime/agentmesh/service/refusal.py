from agentmesh.calls import Outcome


class Refusal(Exception):
    """A request that is not carried out. The message names the field, the value and a way forward."""

    def __init__(self, http_status: int, message: str, outcome: Outcome | None = None) -> None:
        super().__init__(message)
        self.http_status = http_status
        self.outcome = outcome
