"""The processes that make up a mesh on one machine."""

import os
import secrets
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from agentmesh.local.errors import CannotStart
from agentmesh.local.ports import free_port
from agentmesh.local.supervisor import Program
from agentmesh.settings import BusSettings, GatewaySettings, SidecarSettings
from agentmesh.spec.agent import Agent, Kind

_SETTINGS = {f"AGENTMESH_{f.name.upper()}" for kind in (GatewaySettings, SidecarSettings) for f in fields(kind)}
_NATS_FILES = ("nats_creds", "nats_ca", "nats_cert", "nats_key")


@dataclass(frozen=True)
class Seat:
    """What one replica keeps from one start to the next."""

    agent_port: int = field(default_factory=free_port)
    api_port: int = field(default_factory=free_port)
    port: int = field(default_factory=free_port)
    api_token: str = field(default_factory=lambda: secrets.token_hex(16))


def inherited_env() -> dict[str, str]:
    """Our environment without our own settings: they hold secrets, and a stray one could move a port off loopback."""
    return {key: value for key, value in os.environ.items() if key not in _SETTINGS}


def outside_bus(mesh: str, nats_url: str) -> BusSettings:
    """For a broker that is not ours, with the credentials and certificates that the environment names."""
    named = {setting: os.environ.get(f"AGENTMESH_{setting.upper()}") for setting in _NATS_FILES}
    files = {setting: str(Path(path).absolute()) for setting, path in named.items() if path}
    return BusSettings(mesh=mesh, nats_url=nats_url, **files)


def gateway(settings: GatewaySettings, folder: Path) -> Program:
    return Program(_module("agentmesh.gateway"), inherited_env() | settings.to_env(), folder)


def replicas(agents: Mapping[str, Agent]) -> Iterator[tuple[str, str]]:
    """The label of each, as in `triage.0`, with its agent's name. A human agent has none."""
    for name, agent in agents.items():
        yield from ((f"{name}.{number}", name) for number in range(0 if agent.agent_type else agent.replicas))


def of_agents(
    bus: BusSettings, agents: Mapping[str, Agent], seats: defaultdict[str, Seat], folder: Path
) -> dict[str, Program]:
    """By label: `NAME.0.sidecar` and `NAME.0.agent`."""
    return {
        f"{replica}.{part}": program
        for replica, name in replicas(agents)
        for part, program in _replica(bus, name, agents[name], seats[replica], folder).items()
    }


def _replica(bus: BusSettings, name: str, agent: Agent, seat: Seat, folder: Path) -> dict[str, Program]:
    """Its sidecar and, if it is a program or a handler, the agent itself."""
    inherited = inherited_env()
    own = own_env(agent)
    settings = SidecarSettings(**asdict(bus), **asdict(seat), agent=name)
    if agent.kind not in (Kind.PROGRAM, Kind.HANDLER):
        return {"sidecar": Program(_module("agentmesh.sidecar"), inherited | own | settings.to_env(), folder)}
    return {
        "sidecar": Program(_module("agentmesh.sidecar"), inherited | settings.to_env(), folder),
        "agent": Program(_command(name, agent), inherited | own | _agent_env(name, seat), folder),
    }


def own_env(agent: Agent) -> dict[str, str]:
    return {str(variable["name"]): str(variable["value"]) for variable in agent.env if "value" in variable}


def _agent_env(name: str, seat: Seat) -> dict[str, str]:
    return {
        "HOST": "127.0.0.1",
        "PORT": str(seat.agent_port),
        "AGENTMESH_AGENT": name,
        "AGENTMESH_URL": f"http://127.0.0.1:{seat.api_port}/{seat.api_token}",
        "PYTHONUNBUFFERED": "1",
    }


def _command(name: str, agent: Agent) -> tuple[str, ...]:
    if agent.handler:
        return (*_module("agentmesh.sdk"), agent.handler)
    if not agent.command:
        raise CannotStart(
            f"agents.{name}.image: {agent.image!r} runs on Kubernetes only; add a `command` that starts it here"
        )
    return tuple(agent.command)


def _module(name: str) -> tuple[str, ...]:
    # -P: a user's queue.py or agentmesh.py beside the mesh must not stand in for a module that we import.
    return sys.executable, "-P", "-m", name
