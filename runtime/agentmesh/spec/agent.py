"""One agent: what it is, what it yields, and where its work goes next."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import Field

from agentmesh.spec.fields import AgentName, Credential, Duration, HandlerName, Prose, ShortText, Spec, Url

CALL_TIMEOUT_SECONDS = 300.0
HUMAN_TIMEOUT_SECONDS = 7 * 86400.0

YieldType = Literal["string", "number", "integer", "boolean", "array", "object"]


class Kind(StrEnum):
    """What answers an agent's calls."""

    PROGRAM = "program"
    HANDLER = "handler"
    URL = "url"
    A2A = "a2a"
    MODEL = "model"
    ROUTER = "router"
    HUMAN = "human"


class Route(Spec):
    """An agent that may be called next."""

    agent: AgentName
    """The target."""
    condition: Annotated[str, Field(max_length=4096)] = ""
    """A test over the sender's yields, such as `urgency >= 7`. Without one, the route always matches."""
    call_immediately: bool = False
    """Hold the caller's reply until the target has finished."""
    pinned: bool = False
    """Never let learning skip this route."""


class Subscription(Spec):
    """Published events that start a run at this agent."""

    topic: Annotated[str, Field(max_length=1024)]
    """The topic, or its beginning. It is plain text: no character is a wildcard."""
    kind: Literal["exact", "prefix"] = "exact"
    """Whether the whole topic must match, or only its beginning."""
    mode: Literal["stateful", "stateless"] = "stateful"
    """`stateful` events with one route key are handled in order by one replica; `stateless` ones by any."""


class Router(Spec):
    """A model that picks who speaks next."""

    agents: Annotated[list[AgentName], Field(min_length=2, max_length=100)]
    """The roster. The model reads each agent's description."""
    instruction: Prose = ""
    """Extra guidance for the model."""
    max_handoffs: Annotated[int, Field(ge=1, le=1000)] = 10
    """The most turns that one run may take."""


class ToolServer(Spec):
    """An MCP server, reached over HTTP."""

    url: Url
    """The server's endpoint."""
    allow: Annotated[list[ShortText], Field(min_length=1, max_length=128)]
    """The tools that the model may call. It sees no others."""
    token: Credential | None = None
    """A bearer token for the server."""


class PodSettings(Spec):
    """How an agent is deployed. None of this is part of a revision."""

    replicas: Annotated[int, Field(ge=0, le=1000)] = 1
    """How many copies run."""
    env: Annotated[list[dict[str, Any]], Field(max_length=256)] = []
    """Environment variables of the agent's container, as in a Pod. Locally, those with a `value` apply."""
    env_from: Annotated[list[dict[str, Any]], Field(max_length=64)] = []
    """Secrets and ConfigMaps that fill its environment, as in a Pod."""
    resources: dict[str, Any] = {}
    """Its requests and limits, as in a Pod."""
    service_account_name: ShortText | None = None
    """The pod's service account."""
    image_pull_secrets: Annotated[list[dict[str, Any]], Field(max_length=16)] = []
    """Secrets for pulling the image, as in a Pod."""
    pod_template: dict[str, Any] = {}
    """Merged into the pod's template, for everything else."""


class Agent(PodSettings):
    """One member of a mesh."""

    name: AgentName | None = None
    """The name that routes and gates use."""
    description: Annotated[str, Field(max_length=4096)] = ""
    """What the agent does. Routers and narration read it."""

    image: Annotated[str, Field(max_length=512)] | None = None
    """A container image that serves HTTP on $PORT, or that holds the handler."""
    command: Annotated[list[Annotated[str, Field(max_length=4096)]], Field(max_length=64)] = []
    """The program that serves HTTP on $PORT. With an image, it replaces the entry point."""
    handler: HandlerName | None = None
    """A Python function or class, as `module:name`."""
    url: Url | None = None
    """A service that already runs."""
    a2a: Url | None = None
    """A remote agent that speaks A2A."""
    token: Credential | None = None
    """A bearer token for `url` or `a2a`."""
    router: Router | None = None
    """Makes this agent a router."""
    agent_type: Literal["human"] | None = None
    """`human` makes each step a request that waits for a person."""

    prompt: Prose = ""
    """The model's instructions: a template over `input`, `context` and `session`."""
    model: ShortText = "default"
    """Which of the mesh's `models` answers the prompt, the narration or the router."""
    tools: Annotated[list[ToolServer], Field(max_length=16)] = []
    """MCP servers whose tools the model may call."""
    max_tool_turns: Annotated[int, Field(ge=1, le=100)] = 8
    """The most rounds of tool calls in one step."""

    yields: Annotated[dict[str, YieldType | dict[str, Any]], Field(max_length=256)] = {}
    """What the agent hands on: each name with a type, or with a JSON Schema."""
    can_call: Annotated[list[Route], Field(max_length=512)] = []
    """The routes out. Every route that matches is taken."""
    narration: Prose = ""
    """Routing hints in plain words, which a model reads after the conditions."""
    communication_type: Literal["dual"] | None = None
    """With `dual`, this agent's routes never hold the caller's reply."""
    wait_for: Annotated[str, Field(max_length=16_384)] | Annotated[list[ShortText], Field(max_length=512)] | None = None
    """A gate, such as `a AND (b OR c) AND d?`. A list means AND."""
    wait_for_timeout: Duration | None = None
    """How long the gate waits before it fires with what has arrived."""
    subscriptions: Annotated[list[Subscription], Field(max_length=128)] = []
    """Topics that start a run here."""
    stateful: bool = False
    """Handle the steps of one session in order, on one replica."""

    timeout: Duration | None = None
    """How long a call may take: 300 s unless set, and 7 days for a person."""
    queue_timeout: Duration = 3600.0
    """How long a step may wait for a replica."""
    retries: Annotated[int, Field(ge=0, le=100)] = 2
    """How many more times a call is tried after a 408, 429, 5xx or broken connection."""
    concurrency: Annotated[int, Field(ge=1, le=10_000)] = 16
    """How many calls one replica takes at a time."""
    max_queued: Annotated[int, Field(ge=1, le=1_000_000)] = 10_000
    """With this many steps unfinished, new work for the agent is refused."""

    @property
    def kind(self) -> Kind:
        if self.agent_type:
            return Kind.HUMAN
        if self.router:
            return Kind.ROUTER
        if self.handler:
            return Kind.HANDLER
        if self.url:
            return Kind.URL
        if self.a2a:
            return Kind.A2A
        return Kind.PROGRAM if self.image or self.command else Kind.MODEL

    @property
    def timeout_seconds(self) -> float:
        return self.timeout or (HUMAN_TIMEOUT_SECONDS if self.agent_type else CALL_TIMEOUT_SECONDS)
