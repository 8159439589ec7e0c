"""Turns what a user wrote into a `Handler`, which `server` serves."""

import inspect
import pkgutil
from collections.abc import Awaitable, Callable
from typing import Any

from agentmesh.sdk import binary
from agentmesh.sdk.errors import BadHandler
from agentmesh.sdk.instances import IDLE_SECONDS, MAX_INSTANCES, Instances
from agentmesh.sdk.sidecar import ask_model
from agentmesh.sdk.signatures import signature_of
from agentmesh.sdk.threads import awaited, in_thread, is_async, to_its_end

Handler = Callable[[Any, dict[str, Any]], Awaitable[Any]]
Model = Callable[[], Awaitable[dict[str, Any]]]

_SIGNATURES = "(input_data, context) or (llm_response, input_data, context)"


def find_handler(reference: str) -> Any:
    """What `module:name` names. An error in the module's own code passes through, with its traceback."""
    module_name, _, name = reference.partition(":")
    try:
        found = pkgutil.resolve_name(f"{module_name}:")
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise BadHandler(f"{module_name} imports {error.name!r}, which is not installed; install it") from error
        raise BadHandler(f"no module {module_name!r}; put it beside the mesh file, or in the image") from None
    for part in name.split("."):
        if not hasattr(found, part):
            own = [known for known, value in vars(found).items() if getattr(value, "__module__", "") == module_name]
            raise BadHandler(f"{module_name} has no {name!r}; it defines {', '.join(own) or 'no function or class'}")
        found = getattr(found, part)
    return found


def as_handler(written: Any, model: Model = ask_model) -> Handler:
    """From a function, or a class whose instances can be called. Raises `BadHandler` for anything else."""
    if not inspect.isclass(written):
        call = _Call(written, model)
        return lambda input_data, context: call(written, input_data, context)
    if not any("__call__" in vars(base) for base in written.__mro__):
        raise BadHandler(f"the class {written.__name__} has no method __call__; add one that takes {_SIGNATURES}")
    call = _Call(written.__call__, model, is_method=inspect.isfunction(inspect.getattr_static(written, "__call__")))
    instances = _instances_of(written)

    async def on_instance(input_data: Any, context: dict[str, Any]) -> Any:
        async with instances.borrowed(context.get("key")) as instance:
            work = call(instance, input_data, context)
            return await (work if call.is_async else to_its_end(work))

    return on_instance


class _Call:
    """How to call one function. It is worked out at the start, so that a wrong signature is found then."""

    def __init__(self, function: Any, model: Model, *, is_method: bool = False) -> None:
        if not callable(function):
            raise BadHandler(f"it is a {type(function).__name__}; name a function that takes {_SIGNATURES}")
        signature = signature_of(function)
        signature = signature.replace(parameters=list(signature.parameters.values())[is_method:])
        self._takes_model = "llm_response" in signature.parameters or not _takes(signature, 2)
        if not _takes(signature, 2 + self._takes_model):
            name = getattr(function, "__qualname__", type(function).__name__)
            raise BadHandler(f"{name} takes ({', '.join(signature.parameters)}); it must take {_SIGNATURES}")
        annotations = [parameter.annotation for parameter in signature.parameters.values()]
        self._message_type = next(filter(binary.is_message_type, annotations), None)
        self.is_async = is_async(function)
        self._model = model

    async def __call__(self, function: Callable[..., Any], input_data: Any, context: dict[str, Any]) -> Any:
        arguments = [binary.input_from(input_data, context, self._message_type), context]
        if self._takes_model:
            arguments.insert(0, await self._model())
        # A sync decorator around an async function returns a coroutine from the thread.
        output = await awaited(function(*arguments) if self.is_async else await in_thread(function, *arguments))
        return binary.packed(output)


def _instances_of(kind: type) -> Instances:
    signature = signature_of(kind)
    takes_key = "key" in signature.parameters or not _takes(signature, 0)
    if not _takes(signature, takes_key):
        raise BadHandler(f"{kind.__name__} is made with {signature}; its __init__ must take the key, or nothing")
    return Instances(
        lambda key: in_thread(kind, *[key] * takes_key),
        getattr(kind, "idle_seconds", IDLE_SECONDS),
        getattr(kind, "max_instances", MAX_INSTANCES),
    )


def _takes(signature: inspect.Signature, count: int) -> bool:
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True
