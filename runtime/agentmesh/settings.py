"""The environment of a gateway or sidecar process. `agentmesh up` and the operator both write it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Self

GATEWAY_PORT = 8080
AGENT_PORT = 8000
SIDECAR_API_PORT = 9081
SIDECAR_METRICS_PORT = 9090


@dataclass(frozen=True, kw_only=True)
class BusSettings:
    """How to reach one mesh's streams. Each field is read from AGENTMESH_<FIELD>."""

    mesh: str
    scope: str = ""
    """Sets the mesh's streams apart from others in the same NATS account. Default: the mesh's name."""
    nats_url: str = field(repr=False)
    """One URL, or several with commas between them. A URL may hold a user and password."""
    nats_creds: str = ""
    """Path of a credentials file."""
    nats_ca: str = ""
    """Paths of the TLS authority, and of the client's certificate and key."""
    nats_cert: str = ""
    nats_key: str = ""

    @classmethod
    def from_env(cls, env: Mapping[str, str] = os.environ) -> Self:
        found = {f.name: f.type(env[_variable(f.name)]) for f in fields(cls) if _variable(f.name) in env}  # type: ignore[operator]
        return cls(**found)

    def to_env(self) -> dict[str, str]:
        return {
            _variable(f.name): str(getattr(self, f.name)) for f in fields(self) if getattr(self, f.name) != f.default
        }


@dataclass(frozen=True, kw_only=True)
class GatewaySettings(BusSettings):
    """For `python -m agentmesh.gateway`."""

    token: str = field(repr=False)
    approver_token: str = field(repr=False)
    host: str = "127.0.0.1"
    port: int = GATEWAY_PORT
    data_dir: str = ""
    """A folder on the broker's disk, where that is local: work is refused when the disk is nearly full."""


@dataclass(frozen=True, kw_only=True)
class SidecarSettings(BusSettings):
    """For `python -m agentmesh.sidecar`."""

    agent: str
    agent_port: int = AGENT_PORT
    """Where the program or handler listens, on loopback."""
    api_port: int = SIDECAR_API_PORT
    """The local API, on loopback: the agent's $AGENTMESH_URL. Its `GET /drain` returns once no call is in progress."""
    api_token: str = field(default="", repr=False)
    """Guards the local API where loopback is shared with other users. It is the first segment of the URL's path."""
    host: str = "127.0.0.1"
    port: int = SIDECAR_METRICS_PORT
    """/metrics, /healthz and /readyz."""


def _variable(name: str) -> str:
    return f"AGENTMESH_{name.upper()}"
