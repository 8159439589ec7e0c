"""Decorators that decide what the next agents are given. The mesh hands a shaped payload on untouched."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Collection, Coroutine
from typing import Any, cast

from agentmesh.sdk.binary import packed
from agentmesh.sdk.signatures import signature_of
from agentmesh.sdk.threads import awaited, is_async, without_loop

Shaper = Callable[..., Any]
"""Takes `(output)` or `(output, context)`, and may be async."""
Object = dict[str, Any]

_HANDOFF, _EVERY_TARGET = "$handoff", "*"


def compose[F: Callable[..., Any]](**shapers: Shaper) -> Callable[[F], F]:
    """Give each named target what its shaper makes of the output. Conditions still read the output."""
    calls = {target: _with_context(shaper) for target, shaper in shapers.items()}

    async def shape(output: Object, context: Object) -> tuple[Object, Object]:
        return output, {target: packed(await awaited(call(dict(output), context))) for target, call in calls.items()}

    return _decorator(shape, shapers.values())


def chain[F: Callable[..., Any]](*steps: Shaper) -> Callable[[F], F]:
    """Pass the output through each step in turn. What the last one returns is the output, and goes to every target."""
    calls = [_with_context(step) for step in steps]

    async def shape(output: Any, context: Object) -> tuple[Object, Object]:
        for call in calls:
            output = await awaited(call(output, context))
        if not isinstance(output, dict):
            raise TypeError(f"the last step of @chain returned a {type(output).__name__}, where a dict is needed")
        return output, {_EVERY_TARGET: output}

    return _decorator(shape, steps)


def _decorator[F: Callable[..., Any]](
    shape: Callable[[Object, Object], Coroutine[Any, Any, tuple[Object, Object]]], shapers: Collection[Shaper]
) -> Callable[[F], F]:
    finish: Callable[[Coroutine[Any, Any, Object]], Object] = (
        asyncio.run if any(map(is_async, shapers)) else without_loop
    )

    async def shaped(returned: Any, context: Object) -> Object:
        if not isinstance(returned, dict | None):
            raise TypeError(f"the handler returned a {type(returned).__name__}, where its shapers need a dict")
        own = dict(returned or {})
        earlier = own.pop(_HANDOFF, {})
        output, handoffs = await shape(own, context)
        return output | {_HANDOFF: earlier | handoffs}

    def decorate(function: F) -> F:
        if inspect.isclass(function):
            raise TypeError(f"a shaper goes on {function.__name__}.__call__, not on the class")

        async def when_async(*arguments: Any) -> Object:
            return await shaped(await function(*arguments), arguments[-1])

        def when_sync(*arguments: Any) -> Object:
            return finish(shaped(function(*arguments), arguments[-1]))

        return cast(F, functools.wraps(function)(when_async if is_async(function) else when_sync))

    return decorate


def _with_context(shaper: Shaper) -> Callable[[Any, Object], Any]:
    try:
        parameters = signature_of(shaper).parameters.values()
    except ValueError:
        # Some builtins, such as itemgetter, do not say what they take.
        return lambda output, _: shaper(output)
    needed = [p for p in parameters if p.name == "context" or (p.default is p.empty and p.kind < p.VAR_POSITIONAL)]
    if not parameters or len(needed) > 2:
        raise TypeError(f"{getattr(shaper, '__name__', shaper)} must take (output) or (output, context)")
    return shaper if len(needed) == 2 else lambda output, _: shaper(output)
