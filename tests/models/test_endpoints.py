"""What OpenAI-compatible endpoints do besides answering."""

import logging
import socket
import time
import traceback
from email.utils import formatdate

import pytest

from agentmesh.calls import CallFailed
from agentmesh.payloads import MAX_BODY_BYTES
from tests.models.scripted import INPUT_TOKENS, KEY, OUTPUT_TOKENS, Http, completion, error

NUMBER = {"yields": {"n": "number"}}


async def failure(caller, agent=None):
    with pytest.raises(CallFailed) as raised:
        await caller.answer(agent)
    return raised.value


async def test_a_plain_request_holds_nothing_that_an_endpoint_might_refuse(caller, model):
    model.says("hi")
    await caller.answer()
    assert model.requests[0].keys() == {"model", "messages"}
    assert model.headers[0]["authorization"] == f"Bearer {KEY}"
    assert model.headers[0]["accept-encoding"] == "identity"
    [activity] = caller.activities
    assert (activity.kind, activity.name, activity.error) == ("model", "scripted", "")
    assert (activity.input_tokens, activity.output_tokens) == (INPUT_TOKENS, OUTPUT_TOKENS)
    assert activity.began < activity.ended


@pytest.mark.parametrize(
    ("answer", "retryable", "wait"),
    [
        (error(429, "slow down", {"retry-after": "7"}), True, 7),
        (error(429, "slow down", {"retry-after": "7", "retry-after-ms": "250"}), True, 0.25),
        (error(429, "slow down", {"retry-after": "86400"}), True, 120),
        (error(429, "slow down", {"retry-after": formatdate(time.time() + 86400, usegmt=True)}), True, 120),
        (error(429, "slow down", {"retry-after": formatdate(0, usegmt=True)}), True, 0),
        (error(429, "slow down", {"retry-after": "nan"}), True, None),
        (error(429, "pay up", type="insufficient_quota"), False, None),
        (error(529, "overloaded"), True, None),
        (Http(502, "<html>Bad Gateway</html>"), True, None),
        (error(404, "no such model"), False, None),
        (error(400, "too long"), False, None),
    ],
)
async def test_an_error_says_whether_and_when_to_try_again(caller, model, answer, retryable, wait):
    model.says(answer)
    failed = await failure(caller)
    assert (failed.retryable, failed.retry_after_seconds) == (retryable, wait)
    assert str(answer.status) in str(failed)
    assert len(model.requests) == 1
    assert caller.activities[0].error


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (completion(refusal="I will not"), "refused: I will not"),
        (completion('{"n": 1', "length"), 'cut off.*max_tokens.*{"n": 1'),
        (completion(None, "content_filter"), "content filter"),
        (Http(200, "<html>Welcome</html>"), "no chat completion.*base_url.*Welcome"),
        (Http(200, {"choices": []}), "no chat completion"),
        (Http(200, "packed", {"content-encoding": "gzip"}), "is compressed"),
        (lambda: completion("x" * MAX_BODY_BYTES), "over the limit"),
        (lambda: error(500, "x" * MAX_BODY_BYTES), "over the limit"),
    ],
)
async def test_an_unusable_answer_is_final_and_not_asked_for_again(caller, model, answer, message):
    model.says(answer)
    with pytest.raises(CallFailed, match=message) as raised:
        await caller.answer(NUMBER)
    assert not raised.value.retryable
    assert len(model.requests) == 1


async def test_an_endpoint_that_is_down_is_worth_another_try(caller):
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", 0))
        caller.settings["base_url"] = f"http://127.0.0.1:{bound_but_deaf.getsockname()[1]}/v1"
        assert (await failure(caller)).retryable


async def test_refused_parameters_are_given_up_and_stay_so(caller, model):
    caller.settings |= {"temperature": 0.2, "max_tokens": 50}
    model.says(
        error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        error(400, "Only the default (1) is supported", param="temperature"),
        error(400, "response_format is not supported"),
        {"n": 1},
        {"n": 2},
    )
    assert [await caller.answer(NUMBER), await caller.answer(NUMBER)] == [{"n": 1}, {"n": 2}]
    assert model.requests[0].keys() == {"model", "messages", "temperature", "max_tokens", "response_format"}
    assert model.requests[4].keys() == {"model", "messages", "max_completion_tokens"}


async def test_an_error_that_only_mentions_a_parameter_does_not_cost_later_calls_their_limit(caller, model):
    caller.settings["max_tokens"] = 50
    too_long = error(400, "the prompt plus max_tokens or max_completion_tokens is more than the context holds")
    model.says(too_long, too_long, "fine")
    assert "context holds" in str(await failure(caller))
    await caller.answer()
    assert all(50 in request.values() for request in model.requests)
    assert model.requests[-1]["max_tokens"] == 50


@pytest.mark.parametrize(("mode", "sent"), [("json", {"type": "json_object"}), ("prompt", None)])
async def test_other_ways_to_ask_for_json(caller, model, mode, sent):
    caller.settings["response_format"] = mode
    model.says({"n": 1})
    await caller.answer(NUMBER)
    assert model.requests[0].get("response_format") == sent
    assert '"n":{"type":"number"}' in model.prompt()


@pytest.mark.parametrize(
    "answer",
    [
        error(401, f"Incorrect API key provided: {KEY[:12]}****"),
        error(500, f"you sent Bearer {KEY}"),
        error(500, "x" * 460 + KEY),
        Http(200, f"not JSON, {KEY}"),
        completion(refusal=KEY),
        completion(KEY, "length"),
        completion(f"prose with {KEY}"),
    ],
)
async def test_an_echoed_key_reaches_no_error_or_log(caller, model, caplog, answer):
    caplog.set_level(logging.DEBUG)
    model.says(answer, answer)
    told = traceback.format_exception(await failure(caller, NUMBER))
    assert KEY[:12] not in f"{told}{caller.activities}{caplog.text}"


async def test_an_echoed_key_reaches_no_output_but_a_placeholder_key_spoils_none(caller, model, monkeypatch):
    model.says(f"it is {KEY}", "ollama is a server")
    assert await caller.answer() == {"response": "it is [key]"}
    monkeypatch.setenv("LOCAL_KEY", "ollama\n")
    caller.settings["api_key"] = {"env": "LOCAL_KEY"}
    assert await caller.answer() == {"response": "ollama is a server"}
    assert model.headers[1]["authorization"] == "Bearer ollama"


async def test_a_model_whose_own_key_is_unset_is_not_sent_another(caller, model):
    caller.settings["api_key"] = {"env": "UNSET_KEY"}
    model.says("hi")
    await caller.answer()
    assert "authorization" not in model.headers[0]


async def test_a_mispasted_key_is_named_but_not_shown(caller, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"“{KEY}”")
    message = str(await failure(caller))
    assert "$OPENAI_API_KEY" in message
    assert KEY not in message


async def test_the_environment_fills_in_what_the_mesh_leaves_out(caller, model, server, monkeypatch):
    caller.settings = {}
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "OPENAI_BASE_URL" in str(await failure(caller))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url.removeprefix("http://"))
    assert "$OPENAI_BASE_URL: write it as http://" in str(await failure(caller))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert "AGENTMESH_MODEL" in str(await failure(caller))
    monkeypatch.setenv("AGENTMESH_MODEL", "scripted")
    model.says("hi")
    assert await caller.answer() == {"response": "hi"}
