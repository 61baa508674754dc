"""A harness's own request, put to another model than the one that it names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from tracestore.live.protocols import Request
from tracestore.messages.fields import count, mapping, number, present
from tracestore.schema.kinds import Json

VERBATIM = "verbatim"
"""The key in a reply's `meta` for the answer as it came, if the request went as it came."""

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Relayed(Request):
    """An endpoint of the same `api` is sent the `body`. To any other model it is a `Request`."""

    api: str = ""
    body: Json = field(default_factory=dict)

    @classmethod
    def of(cls, api: str, body: Json, messages: Sequence[Json], tools: Sequence[Json]) -> "Relayed":
        limit = next((count(body[key]) for key in _LIMITS if body.get(key)), None)
        stop = body.get("stop") or body.get("stop_sequences") or ()
        stops = [stop] if isinstance(stop, str) else list(stop)
        temperature = number(body.get("temperature"))
        return cls(messages, tools, limit, temperature, stops, api=api, body=body)

    def body_for(self, settings: Mapping[str, Any]) -> Json:
        """The body, unstreamed. What the model's table sets replaces what the agent had."""
        body = {k: v for k, v in self.body.items() if k not in ("stream", "stream_options")}
        usual = "max_output_tokens" if self.api == "responses" else "max_tokens"
        limit = next((key for key in _LIMITS if body.get(key)), usual)
        own = {key: settings[key] for key in ("model", "temperature")}
        body |= present(own | {limit: settings["max_tokens"]})
        extra = settings["extra_body"]
        merged = {k: body[k] | v for k, v in extra.items() if mapping(v) and mapping(body.get(k))}
        return dict(body | extra | merged)

    def translated(self, temperature: float | None, max_tokens: int | None) -> Request:
        """The same for another API, with the table's settings, if any, in place of the agent's."""
        plain = Request(**{each.name: getattr(self, each.name) for each in fields(Request)})
        return replace(plain, **present({"temperature": temperature, "max_tokens": max_tokens}))
