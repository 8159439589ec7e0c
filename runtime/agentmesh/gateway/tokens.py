"""Who may ask. A caller cannot approve, and an approver cannot call."""

from hmac import compare_digest

from starlette.requests import Request

from agentmesh.service.http import Guard, header
from agentmesh.service.refusal import Refusal


class Tokens:
    def __init__(self, token: str, approver_token: str) -> None:
        if not token.strip() or not approver_token.strip() or token.strip() == approver_token.strip():
            raise ValueError("AGENTMESH_TOKEN and AGENTMESH_APPROVER_TOKEN must both be set, and differ")
        self._caller, self._approver = token.strip().encode(), approver_token.strip().encode()
        self.schemes: dict[Guard, str] = {self.caller: "token", self.approver: "approver_token"}
        """Each guard's name in the OpenAPI document."""

    def caller(self, request: Request) -> None:
        _require(request, self._caller, "the mesh's token", self._approver)

    def approver(self, request: Request) -> None:
        _require(request, self._approver, "the approver token", self._caller)


def _require(request: Request, wanted: bytes, name: str, other: bytes) -> None:
    scheme, _, token = header(request, b"authorization").partition(b" ")
    token = token.strip() if scheme.lower() == b"bearer" else b""
    if compare_digest(token, wanted):
        return
    if compare_digest(token, other):
        raise Refusal(403, f"Authorization: this needs {name}, and you sent the other one")
    raise Refusal(401, f"Authorization: {'wrong' if token else 'no'} token; send `Bearer` and {name}")
