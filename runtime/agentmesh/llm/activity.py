"""Every model and tool call leaves an `Activity`, however it ends."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from agentmesh.calls import Activity, CallFailed
from agentmesh.llm.text import excerpt

_ERROR_CHARS = 300


@contextmanager
def recorded(activities: list[Activity], kind: Literal["model", "tool"], name: str) -> Iterator[dict[str, Any]]:
    """Times the block, which fills in the other fields of the activity as it learns them."""
    began = time.time()
    fields: dict[str, Any] = {}
    try:
        yield fields
    except BaseException as error:
        fields["error"] = excerpt(str(error), _ERROR_CHARS) if isinstance(error, CallFailed) else "interrupted"
        raise
    finally:
        activities.append(Activity(kind, name, began, time.time(), **fields))
