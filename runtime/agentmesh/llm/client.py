"""One OpenAI-compatible endpoint. The sidecar owns retries and the deadline, so this client has neither."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import openai
from pydantic import ValidationError

from agentmesh.calls import Activity, CallFailed
from agentmesh.llm import wire
from agentmesh.llm.activity import recorded
from agentmesh.llm.limits import AnswerRefused, limited
from agentmesh.llm.secrets import Secret
from agentmesh.llm.text import excerpt
from agentmesh.protocols.tracing.context import trace_headers
from agentmesh.spec.mesh import Model

_CONNECT_SECONDS = 10.0
_OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Reply:
    text: str
    tool_calls: Sequence[wire.ToolCall] = ()


class ModelClient:
    """Asks one model. Every failure is a `CallFailed` whose message is safe to store."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._key = Secret.read(model.api_key)
        self._refused: set[str] = set()
        self.name = model.model or os.environ.get("AGENTMESH_MODEL", "").strip()
        base_url = _base_url(model, self._key)
        if not self.name:
            raise CallFailed("no model name; set model under the mesh's `models`, or $AGENTMESH_MODEL")
        self._openai = openai.AsyncOpenAI(
            base_url=base_url,
            api_key=self._key.value or "unused",  # Given none, the library would look for another endpoint's key.
            max_retries=0,
            timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=limited(openai.DefaultAsyncHttpxClient()),
        )

    async def ask(self, question: wire.Question, activities: list[Activity]) -> Reply:
        with recorded(activities, "model", self.name) as activity:
            completion = self._read(await self._post(question))
            usage = completion.usage or wire.Usage()
            activity.update(input_tokens=usage.prompt_tokens or 0, output_tokens=usage.completion_tokens or 0)
            choice = completion.choices[0]
            if problem := wire.unfinished(choice):
                raise CallFailed(excerpt(self._key.strike(problem)))
            return Reply(choice.message.content or "", choice.message.tool_calls or ())

    async def close(self) -> None:
        await self._openai.close()

    async def _post(self, question: wire.Question) -> str:
        """Asks again without each optional parameter that the endpoint refuses, and remembers those that helped."""
        refused = set(self._refused)
        while True:
            parameters = wire.parameters(question, self._model, refused)
            try:
                body = await self._send(parameters)
            except openai.APIStatusError as error:
                if not (name := wire.refused_parameter(error.status_code, error.response.text, parameters, refused)):
                    raise self._failure(error) from None
                refused.add(name)
            except openai.APIError as error:
                if isinstance(error.__cause__, AnswerRefused):
                    raise CallFailed(f"the answer of model {self.name} {error.__cause__}") from None
                cause = self._key.strike(str(error.__cause__ or "") or error.message)
                raise CallFailed(f"no answer from the endpoint of model {self.name}: {cause}", retryable=True) from None
            else:
                self._refused |= refused
                return body

    async def _send(self, parameters: dict[str, Any]) -> str:
        headers = {} if self._key.value else {"Authorization": openai.omit}
        response = await self._openai.chat.completions.with_raw_response.create(
            model=self.name, extra_headers={**headers, **trace_headers()}, **parameters
        )
        return str(response.text)

    def _failure(self, error: openai.APIStatusError) -> CallFailed:
        body = self._key.strike(error.response.text)
        if error.status_code == 401:  # Endpoints quote a part of the key here.
            body = f"it wants a valid key in ${self._model.api_key.env}"
        return wire.status_failure(error.status_code, body, error.response.headers, time.time())

    def _read(self, body: str) -> wire.Completion:
        try:
            return msgspec.json.decode(self._key.strike_from_answer(body), type=wire.Completion)
        except (msgspec.DecodeError, RecursionError) as error:
            said = excerpt(self._key.strike(body), 500)
            raise CallFailed(
                f"the model's endpoint sent no chat completion ({error}); check its base_url; it said: {said!r}"
            ) from None


def _base_url(model: Model, key: Secret) -> str:
    url = model.base_url or os.environ.get("OPENAI_BASE_URL", "").strip()
    if not url and not key.value:
        raise CallFailed(
            "no model endpoint; set base_url under the mesh's `models` or $OPENAI_BASE_URL, "
            f"or set ${model.api_key.env} to use OpenAI's own"
        )
    try:
        Model(base_url=url or None)
    except ValidationError:  # Without the value, which may hold a password.
        raise CallFailed("$OPENAI_BASE_URL: write it as http://host:port/v1, without a user or password") from None
    return url or _OPENAI_URL
