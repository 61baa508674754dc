"""What one endpoint refuses in a request, learned from its errors and then avoided."""

import json
import re
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from tracestore.errors import warn
from tracestore.live.models.faults import Fault
from tracestore.messages import reasoning
from tracestore.messages.fields import embedded_json, mapping, objects
from tracestore.schema.kinds import Json

_UNSUPPORTED = (
    r"unsupported|not support|not allowed|not permitted|unrecognized|unknown|extra|deprecated"
    r"|not enabled|unavailable|\bonly\b|non-whitespace"
)


@dataclass(frozen=True)
class _Remedy:
    """It applies if an error matches all of `signs`. One that loses nothing has no warning."""

    signs: tuple[str, ...]
    change: Callable[[Json], Json]
    warning: str | None = None


def _without(*fields: str, body: Json) -> Json:
    kept = {key: value for key, value in body.items() if key not in fields}
    if isinstance(body.get("include"), list):
        kept["include"] = [each for each in body["include"] if not str(each).endswith(fields)]
    return kept


def _leaving_out(field: str, sign: str | None = None) -> _Remedy:
    return _Remedy(
        (sign or rf"\b{field}\b", _UNSUPPORTED),
        lambda body: _without(field, body=body),
        f"refuses `{field}`, so requests now leave it out",
    )


def _without_logprobs(body: Json, streamed_only: bool = False) -> Json:
    if streamed_only and not body.get("stream"):
        return body
    return _without("logprobs", "top_logprobs", body=body)


def _renamed_limit(body: Json) -> Json:
    return {("max_completion_tokens" if k == "max_tokens" else k): v for k, v in body.items()}


def _any_json(body: Json) -> Json:
    if mapping(body.get("response_format")).get("type") != "json_schema":
        return body
    return body | {"response_format": {"type": "json_object"}}


def _without_schema(body: Json) -> Json:
    bare = _without("response_format", body=body)
    for key in {"text", "output_config"} & bare.keys():
        bare[key] = _without("format", body=bare[key])
    return bare


def _each_message(change: Callable[[Json], Json], body: Json) -> Json:
    return body | {"messages": list(map(change, body["messages"]))} if "messages" in body else body


def _with_json_arguments(message: Json) -> Json:
    def readable(call: Json) -> Json:
        text = mapping(call.get("function")).get("arguments")
        if not isinstance(text, str) or isinstance(embedded_json(text), dict):
            return call
        arguments = json.dumps({"input": text} if text.strip() else {}, ensure_ascii=False)
        return call | {"function": call["function"] | {"arguments": arguments}}

    calls = objects(message.get("tool_calls"))
    return message | {"tool_calls": list(map(readable, calls))} if calls else message


def _with_unusable_tools(body: Json) -> Json:
    calls = [c for each in objects(body.get("messages")) for c in objects(each.get("tool_calls"))]
    names = dict.fromkeys(mapping(call.get("function")).get("name") for call in calls)
    if body.get("tools") or not names:
        return body
    schema = {"type": "object", "properties": {}}
    tools = [{"type": "function", "function": {"name": n, "parameters": schema}} for n in names]
    return body | {"tools": tools, "tool_choice": "none"}


_LOGPROBS = r"log_?prob|log probabilit"
_SCHEMA = r"schema|grammar|structured.output|(response|text|output|output_config).format"
_NO_SIGNALS = "so requests now leave it out, and steps lack the signals that need it"
_REMEDIES = {
    "logprobs/streamed": _Remedy(
        (_LOGPROBS, "stream"),
        partial(_without_logprobs, streamed_only=True),
        f"refuses `logprobs` in a stream, {_NO_SIGNALS}",
    ),
    "logprobs": _Remedy((_LOGPROBS,), _without_logprobs, f"refuses `logprobs`, {_NO_SIGNALS}"),
    "max_tokens": _Remedy((r"\bmax_tokens\b", _UNSUPPORTED), _renamed_limit),
    "temperature": _leaving_out("temperature"),
    "seed": _leaving_out("seed"),
    "stop": _leaving_out("stop", r"\bstop(\b|_)"),
    "stop/sequences": _leaving_out("stop_sequences"),
    "include": _Remedy(
        ("encrypted.content", _UNSUPPORTED), lambda body: _without("encrypted_content", body=body)
    ),
    "schema/strict": _Remedy((_SCHEMA,), _any_json),
    "schema": _Remedy((rf"{_SCHEMA}|json.(mode|object)",), _without_schema),
    "reasoning/refused": _Remedy(
        (rf"\b({'|'.join(reasoning.FIELDS)})\b", _UNSUPPORTED, r"messages\W"),
        partial(_each_message, reasoning.without_state),
    ),
    "reasoning/blank": _Remedy(
        ("reasoning_content", "passed back|missing"),
        partial(_each_message, reasoning.with_blank_reasoning),
    ),
    "reasoning/unsigned": _Remedy(
        ("missing a `?thought_signature",), partial(_each_message, reasoning.with_blank_signature)
    ),
    "arguments": _Remedy(
        (r"argument|\bjson\b|expecting|unterminated",),
        partial(_each_message, _with_json_arguments),
        'refuses malformed arguments in its history, so they are now sent as {"input": TEXT}',
    ),
    "tools": _Remedy((r"must define `?tools|without `tools=`|toolConfig",), _with_unusable_tools),
}


class Refusals:
    """Shared by the threads that ask one model at one address.

    `only` limits it to some fields, for a caller that must pass the rest of a request on as it is.
    """

    def __init__(self, model: str, only: Collection[str] | None = None) -> None:
        self._model, self._lock = model, threading.Lock()
        self._remedies = {
            name: remedy
            for name, remedy in _REMEDIES.items()
            if only is None or name.partition("/")[0] in only
        }
        self.learned: frozenset[str] = frozenset()

    def adapt(self, body: Json) -> Json:
        """The request without what is known to be refused. The original stays as it is."""
        learned = self.learned
        for name, remedy in self._remedies.items():
            if name in learned:
                body = remedy.change(body)
        return body

    def learn(self, fault: Fault, sent: Json) -> bool:
        """Whether the request is worth sending again, after `adapt`."""
        if fault.status not in (400, 403, 422, 500, 501) or fault.kind in ("overflow", "flagged"):
            return False
        said = f"{fault.message} {fault.param or ''}"
        with self._lock:
            for name, remedy in self._remedies.items():
                named = all(re.search(sign, said, re.I) for sign in remedy.signs)
                if named and remedy.change(sent) != sent:
                    if name in self.learned:  # Another thread was quicker, or the remedy failed.
                        return self.adapt(sent) != sent
                    self.learned |= {name}
                    if remedy.warning:
                        warn(f"{self._model} {remedy.warning}")
                    return True
        return False
