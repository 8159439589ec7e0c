"""The base model and the field types that the other models share."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

_UNIT_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
DURATION_PATTERN = r"^([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d)?$"
_AGENT_NAME = r"^[A-Za-z][A-Za-z0-9_-]*$"
_MESH_NAME = r"^[a-z]([a-z0-9-]*[a-z0-9])?$"
_VARIABLE = r"^[A-Za-z_][A-Za-z0-9_]*$"
_HANDLER = r"^[A-Za-z_][A-Za-z0-9_.]*:[A-Za-z_][A-Za-z0-9_]*$"
PATTERN_ADVICE = {
    _AGENT_NAME: "start with a letter, and use only A-Z, a-z, digits, _ and -",
    _MESH_NAME: "start with a letter, and use only a-z, digits and inner hyphens",
    _VARIABLE: "give the name of an environment variable, not its value",
    _HANDLER: "write module:function, as in desk:triage for triage() in desk.py",
}


def camel(name: str) -> str:
    """A field's name in the custom resources. pydantic's `to_camel` would turn a2a into a2A."""
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def mesh_name_from(stem: str) -> str:
    """A valid name that is close to that of a file or a folder."""
    words = re.sub("[^a-z0-9]+", "-", stem.lower()).strip("-")
    return (words if words[:1].isalpha() else f"mesh-{words}")[:40].rstrip("-")


class Spec(BaseModel):
    """Field names are the mesh file's spelling; aliases are the custom resources'."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=camel,
        validate_by_name=True,
        validate_by_alias=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def to_seconds(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, str) and (match := re.match(DURATION_PATTERN, value.strip())):
        return float(match[1]) * _UNIT_SECONDS[match[2] or ""]
    raise ValueError("not a duration; write seconds, or text such as 90s, 15m or 2d")


def _http_url(value: str) -> str:
    try:
        parts = urlsplit(value)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # Its message would repeat part of the URL, which may be a password.
        valid = False
    if not valid or any(map(str.isspace, value)):
        raise ValueError("not a URL; write it as http://host:port/path")
    if parts.username or parts.password:
        raise ValueError("a URL with credentials, which would be stored with the mesh; name a token instead")
    return value


Duration = Annotated[float, Field(gt=0, le=3650 * 86400), BeforeValidator(to_seconds)]
Url = Annotated[str, Field(max_length=2048), AfterValidator(_http_url)]
AgentName = Annotated[str, Field(pattern=_AGENT_NAME, max_length=63)]
MeshName = Annotated[str, Field(pattern=_MESH_NAME, max_length=40)]
HandlerName = Annotated[str, Field(pattern=_HANDLER, max_length=253)]
ShortText = Annotated[str, Field(max_length=253)]
Prose = Annotated[str, Field(max_length=32_768)]


class SecretKey(Spec):
    """One key of a Secret in the mesh's namespace."""

    name: ShortText
    """The Secret's name."""
    key: ShortText
    """The key within it."""


class Credential(Spec):
    """Where a secret value is found. The value itself is never part of a mesh."""

    env: Annotated[str, Field(pattern=_VARIABLE, max_length=253)]
    """The environment variable that holds it."""
    secret: SecretKey | None = None
    """On Kubernetes, the Secret that fills that variable."""
