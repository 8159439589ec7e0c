"""The step that the running handler is working on."""

from contextvars import ContextVar
from typing import Any

current_context: ContextVar[dict[str, Any] | None] = ContextVar("current_context", default=None)
