"""The operator's settings. The chart writes them, as JSON, to AGENTMESH_OPERATOR_CONFIG."""

import os
from typing import Any, Self

from pydantic import Field

from agentmesh.spec.fields import Spec


class Nats(Spec):
    url: str
    replicas: int = 1
    """Copies of each stream."""
    quota_bytes: int = 2 << 30
    """The most that one mesh may store, not counting copies."""
    keys_secret: str = ""
    """With the chart's own servers: the Secret with the root of all keys."""
    external_secret: str = ""
    """With an outside server: the Secret with the user's credentials."""


class Config(Spec):
    namespace: str
    """Where the operator runs."""
    watch_namespace: str = ""
    """The one namespace that it serves. Default: all."""
    image: str
    image_pull_policy: str = "IfNotPresent"
    image_pull_secrets: list[dict[str, str]] = Field(default_factory=list)
    nats: Nats
    gateway_env: dict[str, str] = Field(default_factory=dict)
    gateway_resources: dict[str, Any] = Field(default_factory=dict)
    sidecar_resources: dict[str, Any] = Field(default_factory=dict)
    network_policies: bool = True
    resync_seconds: float = 60
    change_timeout_seconds: float = 60

    @classmethod
    def from_env(cls) -> Self:
        return cls.model_validate_json(os.environ["AGENTMESH_OPERATOR_CONFIG"], by_alias=True, by_name=False)
