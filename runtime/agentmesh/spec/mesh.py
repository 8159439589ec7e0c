"""A mesh: its agents and the settings that they share."""

from typing import Annotated, Any, Literal

from pydantic import Field

from agentmesh.spec.agent import Agent, PodSettings
from agentmesh.spec.fields import AgentName, Credential, Duration, MeshName, ShortText, Spec, Url

Share = Annotated[float, Field(ge=0, le=1)]


class Model(Spec):
    """An OpenAI-compatible endpoint."""

    base_url: Url | None = None
    """The endpoint, up to and including `/v1`. Default: $OPENAI_BASE_URL."""
    model: ShortText | None = None
    """The model's name there. Default: $AGENTMESH_MODEL."""
    api_key: Credential = Credential(env="OPENAI_API_KEY")
    """Where the key is found."""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """Sent only when set. Routers and narration use 0 otherwise."""
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    """The longest answer."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """The name under which the endpoint takes that limit."""
    response_format: Literal["schema", "json", "prompt"] = "schema"
    """How JSON is asked for: by a strict schema, by JSON mode, or in the prompt alone."""


class Routing(Spec):
    """Whether past results steer the routes."""

    mode: Literal["static", "learning"] = "static"
    """`learning` skips routes that keep failing. Rates are recorded in both modes."""
    confidence_threshold: Share = 0.7
    """A matching route whose success rate is below this is skipped."""
    min_samples: Annotated[int, Field(ge=1, le=100_000)] = 10
    """A route with fewer results than this is never skipped."""
    explore: Share = 0.05
    """The share of decisions in which a failing route is tried anyway, so that it can recover."""
    decay: Annotated[float, Field(gt=0, lt=1)] = 0.974
    """The weight that earlier results keep at each new one."""


class Manager(Spec):
    """Who and what oversees the runs."""

    routing: Routing = Routing()
    """Static or learning routes."""
    escalate_to: AgentName | None = None
    """The agent that decides about failures, by yielding `action`: retry, proceed or fail."""


class Webhook(Spec):
    """Tells people that a request is waiting."""

    url: Url
    """Receives a POST for each request."""
    signing_key: Credential
    """The key that signs each POST."""


class Gateway(Spec):
    """How the gateway is deployed. None of this is part of a revision."""

    replicas: Annotated[int, Field(ge=1, le=100)] = 1
    """How many copies run on Kubernetes."""
    resources: dict[str, Any] = {}
    """Its requests and limits, as in a Pod."""
    pod_template: dict[str, Any] = {}
    """Merged into the pod's template."""


class MeshSettings(Spec):
    """Everything about a mesh but its name and its agents."""

    description: Annotated[str, Field(max_length=4096)] = ""
    """What the mesh does, for its callers."""
    entry: AgentName | None = None
    """Where runs begin. Default: the one agent that has routes out and none in."""
    models: Annotated[dict[str, Model], Field(max_length=32)] = {}
    """Model endpoints by name. Agents use `default` unless they name another."""
    manager: Manager = Manager()
    """Learning and escalation."""
    approval_webhook: Webhook | None = None
    """Called when a request starts to wait for a person."""
    max_steps: Annotated[int, Field(ge=1, le=1_000_000)] = 1000
    """The most steps that one run may make."""
    retention: Duration = 7 * 86400.0
    """How long a run is kept after its end."""
    gateway: Gateway = Gateway()
    """The gateway's pods."""


class Mesh(MeshSettings):
    """A team of agents and the routes between them."""

    name: MeshName
    """The mesh's name. Default: the file's name without its ending."""
    agents: Annotated[dict[AgentName, Agent], Field(min_length=1, max_length=1000)]
    """The agents, by name."""

    def model_for(self, agent: str) -> Model:
        return self.models.get(self.agents[agent].model) or Model()

    def revision_json(self) -> bytes:
        """What a run is pinned to. Deployment settings stay out: they may hold secrets, and they route nothing."""
        deployment = {"gateway": True, "agents": {"__all__": set(PodSettings.model_fields)}}
        return self.model_dump_json(exclude=deployment, exclude_defaults=True).encode()  # type: ignore[arg-type]
