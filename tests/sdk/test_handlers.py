"""What can be a handler, and what it is given."""

import asyncio
import functools
import subprocess
import sys
import threading
import weakref
from typing import TYPE_CHECKING

import pytest

from agentmesh import chain
from agentmesh.sdk.errors import BadHandler
from agentmesh.sdk.handlers import as_handler

if TYPE_CHECKING:
    from fractions import Fraction


async def model():
    return {"said": "hello"}


def plain(input_data, context):
    return [input_data]


async def awaiting(input_data, context):
    return [input_data]


@functools.wraps(awaiting)
def decorated(*arguments):
    return awaiting(*arguments)


def with_model(llm_response, input_data, context=None):
    return [llm_response, input_data]


class WithModel:
    async def __call__(self, answer, input_data, context):
        return [answer, input_data]


class Counter:
    max_instances = 2

    def __init__(self, key):
        self.key, self.calls = key, 0

    async def __call__(self, input_data, context):
        self.calls += 1
        if input_data:
            await input_data(self)
        return self.key, self.calls


@pytest.mark.parametrize("written", [plain, awaiting, decorated, lambda data, context, extra=0: [data]])
async def test_two_arguments(written):
    assert await as_handler(written)(1, {}) == [1]


@pytest.mark.parametrize("written", [with_model, WithModel, WithModel()])
async def test_three_arguments_begin_with_the_models_answer(written):
    assert await as_handler(written, model)(1, {}) == [{"said": "hello"}, 1]


@pytest.mark.parametrize("error", [StopIteration, SystemExit])
async def test_no_exception_of_a_sync_handler_hangs_or_ends_the_process(error):
    def raising(input_data, context):
        raise error

    with pytest.raises(RuntimeError, match=error.__name__):
        await as_handler(raising)(1, {})


async def test_a_class_has_one_instance_for_each_key_and_a_fresh_one_without():
    handler = as_handler(Counter)
    answers = [await handler(None, {"key": key}) for key in ("a", "", "a", None, None, "")]
    assert answers == [("a", 1), ("", 1), ("a", 2), (None, 1), (None, 1), ("", 2)]


async def test_the_instance_that_was_idle_longest_makes_room():
    handler = as_handler(Counter)
    assert [(await handler(None, {"key": key}))[1] for key in "abacab"] == [1, 1, 2, 1, 3, 1]


async def test_an_instance_at_work_is_not_evicted():
    handler = as_handler(Counter)

    async def crowd(_):
        for key in "bcd":
            await handler(None, {"key": key})

    await handler(crowd, {"key": "a"})
    assert await handler(None, {"key": "a"}) == ("a", 2)


async def test_a_keys_next_call_waits_for_a_canceled_one_that_is_still_in_its_thread():
    began, may_end = threading.Event(), threading.Event()

    class Log(list):
        def __init__(self):
            pass

        def __call__(self, name, context):
            began.set()
            if name == "first":
                may_end.wait(60)
            self.append(name)
            return list(self)

    handler = as_handler(Log)
    first = asyncio.create_task(handler("first", {"key": "k"}))
    await asyncio.to_thread(began.wait, 60)
    first.cancel()
    second = asyncio.create_task(handler("second", {"key": "k"}))
    await asyncio.sleep(0.05)
    may_end.set()
    assert await second == ["first", "second"]
    assert first.cancelled()


async def test_an_idle_instance_is_freed_with_no_further_call():
    handler, freed = as_handler(type("Brief", (Counter,), {"idle_seconds": 0.01})), asyncio.Event()

    async def watch(instance):
        weakref.finalize(instance, asyncio.get_running_loop().call_soon_threadsafe, freed.set)

    await handler(watch, {"key": "a"})
    await asyncio.wait_for(freed.wait(), 60)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        (lambda data: data, r"takes \(data\); it must take \(input_data, context\)"),
        (lambda a, b, c, d: a, r"takes \(a, b, c, d\)"),
        ({}, "it is a dict"),
        (type("Mute", (), {}), "Mute has no method __call__"),
        (type("Needy", (Counter,), {"__init__": lambda self, a, b: None}), "must take the key, or nothing"),
    ],
)
def test_what_cannot_be_called_is_refused_at_the_start(written, said):
    with pytest.raises(BadHandler, match=said):
        as_handler(written)


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ("dsek:triage", "no module 'dsek'"),
        ("desk:triaje", "desk has no 'triaje'; it defines triage"),
        ("needy:triage", "needy imports 'not_installed', which is not installed"),
    ],
)
def test_a_process_with_a_bad_handler_says_why_in_one_line(tmp_path, reference, said):
    (tmp_path / "desk.py").write_text("def triage(input_data, context): ...")
    (tmp_path / "needy.py").write_text("import not_installed")
    ended = subprocess.run([sys.executable, "-m", "agentmesh.sdk", reference], cwd=tmp_path, capture_output=True)
    (line,) = ended.stderr.decode().splitlines()
    assert ended.returncode == 1
    assert line.startswith(f"handler: {reference}: {said}")


def test_a_handlers_process_stays_light():
    code = "import sys, agentmesh.sdk.server; from agentmesh import compose, mesh_call, AgentId; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "nats", "httpx", "google"} & set(modules)


async def test_annotations_may_name_what_only_a_type_checker_imports():
    def shaper(output: Fraction):
        return output

    class Desk:
        def __init__(self, key: Fraction): ...

        @chain(shaper)
        def __call__(self, input_data: Fraction, context):
            return {"n": input_data}

    assert (await as_handler(Desk)(1, {"key": "a"}))["n"] == 1
