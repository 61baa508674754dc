"""The real model's address and key, and the requests that go there."""

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

import httpx2

from tracestore.errors import warn
from tracestore.live.models.faults import Fault, classify
from tracestore.live.models.refusals import Refusals
from tracestore.live.protocols import SetupError
from tracestore.live.proxy.keys import UPSTREAM_VARIABLES
from tracestore.live.proxy.prompts import serialised
from tracestore.messages.wire import Wire, anthropic, chat
from tracestore.schema.kinds import Json

TOP_LOGPROBS = 5

_NOT_FORWARDED = {
    *("host", "connection", "keep-alive", "transfer-encoding", "te", "upgrade", "expect"),
    *("content-length", "content-encoding", "accept-encoding", "date", "server"),
    *("authorization", "proxy-authorization", "x-api-key", "api-key", "cookie", "set-cookie"),
}


@dataclass(frozen=True)
class Provider:
    """Where tracestore's own environment points for one family of APIs."""

    name: str
    url: str
    key_variable: str
    key: str

    @classmethod
    def of(cls, wire: Wire) -> "Provider":
        name = "ANTHROPIC" if wire is anthropic else "OPENAI"
        variables = [each for each in UPSTREAM_VARIABLES if each.startswith(name)]
        variable = next((each for each in variables if _setting(each)), variables[0])
        url = _setting(f"{name}_BASE_URL").rstrip("/")
        if not url and not _setting(variable):
            raise SetupError(
                f"the agent asked a model, but tracestore has none to ask. Set {variable}, "
                f"and {name}_BASE_URL for another provider or a local server."
            )
        if url and not url.startswith(("http://", "https://")):
            raise SetupError(f"{name}_BASE_URL must start with http:// or https://.")
        if wire is anthropic:
            url = f"{(url or 'https://api.anthropic.com').removesuffix('/v1')}/v1"
        return cls(name, url or "https://api.openai.com/v1", variable, _setting(variable))

    @property
    def address(self) -> str:
        """The URL without any password."""
        return str(httpx2.URL(self.url).copy_with(userinfo=b""))

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        if self.key_variable == "ANTHROPIC_API_KEY":
            own = {"x-api-key": self.key}
        else:
            own = {"authorization": f"Bearer {self.key}"}
        return forwarded(given) | (own if self.key else {})


def forwarded(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _NOT_FORWARDED}


@dataclass
class Answer:
    """An upstream's response, whose body is not read yet unless it holds a fault."""

    response: httpx2.Response
    fault: Fault | None
    sent: Json


class Upstream:
    """One episode's connections."""

    def __init__(self) -> None:
        self._clients: dict[bool, httpx2.AsyncClient] = {}
        self.logprobs = True
        """Whether to ask for log-probabilities where the agent does not."""

    async def send(
        self, provider: Provider, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> httpx2.Response:
        is_secure = provider.url.startswith("https")
        if is_secure not in self._clients:
            self._clients[is_secure] = httpx2.AsyncClient(
                verify=_certificates() if is_secure else False,
                # The agent has its own time-outs, and the episode may have one.
                timeout=httpx2.Timeout(None, connect=20),
                limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
            )
        client, headers = self._clients[is_secure], provider.headers(headers)
        url = _parsed(provider.url + path)
        request = client.build_request(method, url, headers=headers, content=body)
        return await client.send(request, stream=True)

    async def ask(
        self, provider: Provider, wire: Wire, query: str, headers: Mapping[str, str], request: Json
    ) -> Answer:
        """Also asks for log-probabilities and usage, unless this model is known to refuse that."""
        model = str(request.get("model"))
        learned = _learned(provider.url, wire.NAME, model)
        while True:
            sent = request
            if not learned.wants_nothing:
                asking = _with_logprobs(wire, request, learned.refusals) if self.logprobs else sent
                sent = _with_usage(wire, asking)
            answer = await self._post(provider, wire.PATH + query, headers, sent)
            fault = answer.fault
            if fault is None or sent == request:
                return answer
            if learned.refusals.learn(fault, sent) and not request.get("logprobs"):
                continue
            if fault.kind != "request":
                return answer
            # The error does not say what it refuses, so the agent's own request decides.
            answer = await self._post(provider, wire.PATH + query, headers, request)
            if answer.fault is None and not learned.wants_nothing:
                learned.wants_nothing = True
                warn(f"{model} refuses to add log-probabilities or usage, so steps may lack them")
            return answer

    async def close(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    async def _post(
        self, provider: Provider, path: str, headers: Mapping[str, str], body: Json
    ) -> Answer:
        headers = {**headers, "content-type": "application/json"}
        response = await self.send(provider, "POST", path, headers, serialised(body))
        if response.is_success and is_stream(response):
            return Answer(response, None, body)
        await response.aread()
        fault = classify(response.status_code, response.text)
        return Answer(response, fault and fault.without(provider.key), body)


def is_stream(response: httpx2.Response) -> bool:
    return response.headers.get("content-type", "").startswith("text/event-stream")


@dataclass
class _Learned:
    refusals: Refusals
    wants_nothing: bool = False


@cache
def _learned(url: str, api: str, model: str) -> _Learned:
    return _Learned(Refusals(model, only=("logprobs",)))


def _with_logprobs(wire: Wire, request: Json, refusals: Refusals) -> Json:
    asking = wire.with_logprobs(request, TOP_LOGPROBS)
    return asking if asking is not request and refusals.adapt(asking) == asking else request


def _with_usage(wire: Wire, request: Json) -> Json:
    if wire is chat and request.get("stream") and not request.get("stream_options"):
        request = request | {"stream_options": {"include_usage": True}}
    return request


@lru_cache
def _parsed(url: str) -> httpx2.URL:
    return httpx2.URL(url)


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()
