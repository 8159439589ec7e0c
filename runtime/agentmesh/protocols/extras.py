"""Imports a module that needs an optional extra."""

import asyncio
from importlib import import_module
from types import ModuleType


class MissingExtra(Exception):
    pass


async def load(module: str, extra: str) -> ModuleType:
    """In a thread: an SDK takes seconds to import, in which the process must go on answering."""
    try:
        return await asyncio.to_thread(import_module, module)
    except ImportError as error:
        raise MissingExtra(f"{error}; install agentmesh[{extra}]") from None
