"""A model behind an HTTP API: OpenAI's chat and Responses APIs, or Anthropic's Messages."""

import json
import os
import random
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Annotated, Any, Literal

from pydantic import Field

from tracestore.errors import InputError, warn
from tracestore.live.messages import events_behind, forget_state
from tracestore.live.models import ollama
from tracestore.live.models.answers import ROOM, before_stop
from tracestore.live.models.bodies import (
    NOT_HELD,
    PATHS,
    holds_schema,
    read_answer,
    with_schema_stated,
    write_body,
)
from tracestore.live.models.faults import Fault, classify
from tracestore.live.models.prices import Price, priced
from tracestore.live.models.refusals import Refusals
from tracestore.live.models.relayed import VERBATIM, Relayed
from tracestore.live.plugins import import_extra
from tracestore.live.protocols import (
    ContextOverflowError,
    InfrastructureError,
    Reply,
    Request,
    SetupError,
)
from tracestore.messages import anthropic, chat, responses
from tracestore.messages.fields import number
from tracestore.messages.usage import add_usage
from tracestore.schema.kinds import Json

_STALE_STATE = re.compile(
    r"invalid .?signature|thinking.? blocks?|encrypted.content|required .*item|item with id"
    r"|(invalid|corrupted) thought.signature|thought.signature is not valid",
    re.I,
)
_LIMIT_COUNTED = re.compile(r"in the (completion|output)|output tokens|max_\w*tokens")
_LONGEST_WAIT = 60


class EndpointModel:
    """The key is read from the variable that `api_key_env` names.

    A request is tried again, up to `retries` times, after a rate limit, a time-out or a server's
    error. Without `api`, it uses the chat API until the endpoint says to use Responses.
    """

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        api_key_env: str = "OPENAI_API_KEY",
        temperature: Annotated[float, Field(ge=0)] | None = None,
        max_tokens: Annotated[int, Field(ge=1)] | None = None,
        top_logprobs: Annotated[int, Field(ge=0, le=20)] = 5,
        timeout: Annotated[float, Field(gt=0)] = 120,
        retries: Annotated[int, Field(ge=0)] = 6,
        price: Price | None = None,
        extra_body: dict[str, Any] | None = None,
        api: Literal["chat", "responses"] | None = None,
    ) -> None:
        self._openai = import_extra("openai", "A model behind an API", "openai")
        self._key, self._key_name = os.environ.get(api_key_env, "").strip(), api_key_env
        if not self._key and not (base_url or os.environ.get("OPENAI_BASE_URL")):
            raise SetupError(f"the model {model!r} needs a key in the variable {api_key_env}.")
        if not (self._key.isascii() and self._key.isprintable()):  # The client would quote it.
            raise SetupError(
                f"the key in {api_key_env} holds a line break or a character that is not ASCII. "
                "Copy it again."
            )
        # The client would retry an empty quota, and not an error inside a 200.
        self._client = self._openai.OpenAI(
            api_key=self._key or "none", base_url=base_url, timeout=timeout, max_retries=0
        )
        self._name, self._retries, self._price = model, retries, price
        self._api = responses.NAME if api == "responses" else chat.NAME
        self._may_switch, self._thinks = api is None, False
        self._headers: dict[str, Any] = {}
        self._refusals, self._sizes = Refusals(model), ollama.PromptSizes()
        self._warned: dict[str, object] = {}
        self.identity: Mapping[str, Any] = {
            "model": model,
            "temperature": temperature,
            "max_tokens": max_tokens,
            "top_logprobs": top_logprobs,
            "extra_body": extra_body or {},
        } | ({"api": api} if api else {})

    @property
    def refuses_logprobs(self) -> bool:
        """If so, the user has been warned."""
        return "logprobs" in self._refusals.learned

    def complete(self, request: Request) -> Reply:
        if isinstance(request, Relayed):
            if request.api == self._api and (reply := self._relay(request)):
                return reply
            request = request.translated(self.identity["temperature"], self.identity["max_tokens"])
        request = with_schema_stated(request)
        if request.temperature is None:
            request = replace(request, temperature=self.identity["temperature"])
        if request.max_tokens is None:
            reply = self._ask_up_to(request, self.identity["max_tokens"])
            if _ran_out(reply):
                self._warn_once("a reply used up `max_tokens` before it said anything. Raise it")
        else:
            reply = self._ask_with_room(request, request.max_tokens)
        if _ran_out(reply) and not reply.usage:
            raise InfrastructureError(f"{self._name} needs more `max_tokens` to say anything.")
        content = before_stop(reply.content, request)  # The endpoint may have refused `stop`.
        cut_off = reply.cut_off and content == reply.content
        return replace(reply, content=content, cut_off=cut_off)

    def _relay(self, request: Relayed) -> Reply | None:
        """None if the endpoint refuses something in it, such as a beta field or reasoning state."""
        body = request.body_for(self.identity)
        answer = self._post(request.api, body)
        if isinstance(answer, str):
            reply = self._read(request.api, body, answer)
            return replace(reply, meta={VERBATIM: json.loads(answer)})
        fault = answer.without(self._key)
        if fault.kind == "request" or "v1/responses" in fault.message:
            self._warn_once(
                f"{self._name} refuses the agent's own request, so it gets only the messages, "
                f"tools, limit and stop texts. It said: {fault.message[:200]}"
            )
        elif fault.kind != "cut_off":
            raise fault.error(self._name, self._key_name)
        return None

    def _ask_up_to(self, request: Request, limit: int | None) -> Reply:
        """Some servers refuse a limit that the context has no room for, though the prompt fits."""
        try:
            return self._ask(replace(request, max_tokens=limit))
        except ContextOverflowError as error:
            if limit is None or not _LIMIT_COUNTED.search(str(error)):
                raise
        return self._ask(request)  # What is left of the context is less than the limit.

    def _ask_with_room(self, request: Request, limit: int) -> Reply:
        """A request's own limit is meant for its answer, so a model that thinks gets more."""
        plain = None if self._thinks else self._ask(request)
        if plain and not (plain.cut_off and self._thinks):
            return plain
        try:
            roomy = self._ask(replace(request, max_tokens=limit + ROOM))
        except ContextOverflowError:  # Some servers count the limit against the context.
            return plain or self._ask(request)
        return replace(roomy, usage=add_usage(plain.usage if plain else None, roomy.usage) or {})

    def _ask(self, request: Request) -> Reply:
        own = self.identity
        while True:
            api = self._api
            body = write_body(api, self._name, request, own["top_logprobs"], own["extra_body"])
            answer = self._post(api, body)
            if not isinstance(answer, Fault):
                reply = self._read(api, body, answer)
            elif answer.kind == "cut_off":
                reply = Reply(model=self._name, cut_off=True)
            elif api == chat.NAME and self._may_switch and "v1/responses" in answer.message:
                self._api = responses.NAME
                continue
            elif stateless := self._without_stale_state(answer, request):
                request = stateless
                continue
            else:
                raise answer.without(self._key).error(self._name, self._key_name)
            if reply.reasoning or reply.usage.get("reasoning_tokens") or _ran_out(reply):
                self._thinks = True
            return replace(reply, constrained=self._took_schema(body)) if request.schema else reply

    def _took_schema(self, body: Json) -> bool:
        if not (taken := holds_schema(self._refusals.adapt(body))):
            self._warn_once(f"{self._name} {NOT_HELD}")
        return taken

    def _post(self, api: str, body: Json) -> str | Fault:
        """The answer's text, or the fault that neither waiting nor adapting has cured."""
        tries = count()
        while True:
            sent, headers = self._refusals.adapt(body), {}
            try:
                options = {"headers": self._headers}
                text = self._client.post(PATHS[api], body=sent, cast_to=str, options=options)
                if (fault := classify(200, text)) is None:
                    return str(text)
            except self._openai.APIStatusError as error:
                headers = error.response.headers
                fault = classify(error.status_code, error.response.text)
            except self._openai.APIConnectionError as error:
                if (failed := next(tries)) >= self._retries:
                    raise self._unreachable(error) from None
                time.sleep(_pause(failed, {}, None))
                continue
            assert fault is not None
            if not self._refusals.learn(fault, sent):
                if fault.kind != "passing" or (failed := next(tries)) >= self._retries:
                    return fault
                time.sleep(_pause(failed, headers, fault.wait))

    def _without_stale_state(self, fault: Fault, request: Request) -> Request | None:
        """State is void once its prefix has changed, or under another account's key."""
        held = any(events_behind(message, self._name) for message in request.messages)
        if not held or fault.status >= 500 or not _STALE_STATE.search(fault.message):
            return None
        self._warn_once(f"{self._name} refuses the reasoning of earlier steps, so it is left out")
        if request.tools:  # Later steps would be refused too. An aside without tools tells nothing.
            forget_state(request.messages)
        return replace(request, messages=[dict(message) for message in request.messages])

    def _read(self, api: str, body: Json, text: str) -> Reply:
        try:
            answer = json.loads(text)
            reply = read_answer(api, self._name, answer)
        except (InputError, ValueError, LookupError, TypeError, AttributeError):
            shown = self._scrubbed(text)
            problem = f"the endpoint's answer is not a chat completion: {shown!r}"
            raise InfrastructureError(problem) from None
        read = reply.usage.get("input_tokens")
        is_ollama = api == chat.NAME and answer.get("system_fingerprint") == ollama.FINGERPRINT
        if is_ollama and read and self._sizes.was_cut(body, read):
            self._warn_once(
                f"Ollama cut a prompt of {self._name} to fit its context, which counts as an "
                "overflow. Restart it with a larger OLLAMA_CONTEXT_LENGTH"
            )
            raise ContextOverflowError(f"Ollama cut the prompt to {read} tokens.")
        return replace(reply, usage=priced(reply.usage, self._price, answer))

    def _unreachable(self, error: Exception) -> InfrastructureError:
        if isinstance(error, self._openai.APITimeoutError):
            return InfrastructureError("the endpoint timed out. Raise `timeout`.")
        reason = self._scrubbed(str(error.__cause__ or error))
        return InfrastructureError(f"cannot reach the endpoint: {reason}")

    def _scrubbed(self, text: str) -> str:
        """Servers quote the key that they refuse, and errors go into the log."""
        return (text.replace(self._key, "[key]") if self._key else text)[:600]

    def _warn_once(self, message: str) -> None:
        mine = object()
        if self._warned.setdefault(message, mine) is mine:  # One step, so only one thread wins.
            warn(message)


class AnthropicModel(EndpointModel):
    """Claude through its own API, which returns thinking. The OpenAI-compatible one does not."""

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        api_key_env: str = "ANTHROPIC_API_KEY",
        temperature: Annotated[float, Field(ge=0)] | None = None,
        max_tokens: Annotated[int, Field(ge=1)] | None = None,
        timeout: Annotated[float, Field(gt=0)] = 600,
        retries: Annotated[int, Field(ge=0)] = 6,
        price: Price | None = None,
        extra_body: dict[str, Any] | None = None,
    ) -> None:
        root = base_url or os.environ.get("ANTHROPIC_BASE_URL")
        if not root and not os.environ.get(api_key_env, "").strip():
            raise SetupError(f"the model {model!r} needs a key in the variable {api_key_env}.")
        url = (root or "https://api.anthropic.com").rstrip("/").removesuffix("/v1") + "/v1"
        settings = temperature, max_tokens, 0, timeout, retries, price, extra_body
        super().__init__(model, url, api_key_env, *settings)
        self._api = anthropic.NAME
        self.identity = {**self.identity, "api": self._api}
        self._headers = {"x-api-key": self._key or "none", "anthropic-version": "2023-06-01"}
        for header in "Authorization", "OpenAI-Organization", "OpenAI-Project":
            self._headers[header] = self._openai.Omit()


def _ran_out(reply: Reply) -> bool:
    return reply.cut_off and not (reply.calls or reply.content.strip())


def _pause(failed: int, headers: Mapping[str, str], advised: float | None) -> float:
    """Seconds to wait: what the server asks for, or else a doubling time with some chance in it."""
    milliseconds = number(headers.get("retry-after-ms"))
    asked = milliseconds / 1000 if milliseconds else number(headers.get("retry-after"))
    if (asked := advised if asked is None else asked) is not None:
        return min(max(asked, 0), _LONGEST_WAIT)
    return min(0.5 * 2.0 ** min(failed, 4), 8) * random.uniform(0.75, 1)
