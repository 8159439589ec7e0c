"""The data folder's note of a mesh that is up, by which commands find it. Only its owner can read it."""

from pathlib import Path

from msgspec import DecodeError, Struct, json

DATA_FOLDER = Path(".agentmesh")
"""By default each mesh keeps its data in a folder of its name, under this one."""
_FILE = "running.json"


class Running(Struct, tag_field="v", tag=1):
    mesh: str
    url: str
    token: str
    approver_token: str
    nats_url: str
    pids: dict[str, int]
    """Empty once it has stopped. The tokens stay for the next start."""


def read_running(folder: Path) -> Running | None:
    try:
        return json.decode((folder / _FILE).read_bytes(), type=Running)
    except (OSError, DecodeError):
        return None


def write_running(folder: Path, running: Running) -> None:
    draft = folder / f"{_FILE}.new"
    draft.touch(0o600)
    draft.write_bytes(json.format(json.encode(running)))
    draft.replace(folder / _FILE)
