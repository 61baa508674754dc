"""Items of the OpenAI Responses API as events, still without their branch.

A stretch of items that the model wrote is one action. `meta.responses` holds what a replay in this
format needs: the items' order, IDs and encrypted reasoning, and the items of hosted tools.
"""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from tracestore.errors import InputError
from tracestore.ingest.formats._fields import (
    Json,
    an_object,
    as_arguments,
    as_content,
    event,
    joined,
    label,
    objects,
    rest,
    role_of,
)
from tracestore.ingest.formats._logprobs import logprobs_of
from tracestore.schema.layout import RESPONSES_ARGUMENTS, hole


def responses_events(items: Iterable[Any]) -> list[Json]:
    """Input and output items in their order. Pass each reply apart if two follow each other."""
    events: list[Json] = []
    checked = (an_object(item, f"item {place}") for place, item in enumerate(items, 1))
    for by_model, group in groupby(checked, is_by_model):
        stretch = list(group)
        events += _reply(stretch) if by_model else map(_input, stretch)
    return events


def is_by_model(item: Json) -> bool:
    """Whether an item belongs to a reply, and not to the prompt or to a tool's result."""
    if "role" in item:
        return role_of(item) == "assistant"
    return not str(item.get("type")).endswith("_call_output")


def _input(item: Json) -> Json:
    if "role" in item:
        role = role_of(item) if role_of(item) in ("system", "developer") else "user"
        field, extra = "content", rest(item, ("role", "content"))
        made = event("message", role=role, content=as_content(item.get(field)))
        if role != item["role"]:
            extra["role"] = item["role"]
    else:
        field, extra = "output", rest(item, ("call_id", "output"))
        call_id = label(item.get("call_id") or item.get("id"))
        made = event("observation", content=as_content(item.get(field)), call_id=call_id)
        if extra["type"] == "function_call_output":
            del extra["type"]
        if item.get("status") == "failed":
            made["error"] = True
        if "call_id" not in item:
            extra["call_id"] = None
    if isinstance(item.get(field), dict) and item[field].get("type") == "computer_screenshot":
        made["content"], extra[field] = [item[field]], hole("content")
    elif not isinstance(item.get(field), str | list):
        extra[field] = item.get(field)
    if extra or isinstance(made["content"], list):
        made["meta"] = {"responses": extra}
    return made


def _reply(items: Iterable[Json]) -> list[Json]:
    texts: list[str] = []
    thoughts: list[str] = []
    logprobs: list[Json] = []
    calls: list[Json] = []
    layout: list[Json] = []
    for item in items:
        kind = str(item.get("type"))
        if "role" in item:
            layout.append({**item, "content": _hollow(item.get("content"), texts, "content")})
            for part in objects(item.get("content")):
                logprobs += logprobs_of(part.get("logprobs")) or []
        elif kind == "reasoning":
            keys = [key for key in item if key in ("summary", "content")]
            layout.append(item | {key: _hollow(item[key], thoughts, "reasoning") for key in keys})
        elif kind in RESPONSES_ARGUMENTS:
            calls.append(_call(item, kind))
            layout.append(hole("call"))
        else:
            layout.append(item)
    action = event(
        "action",
        content=joined(texts),
        reasoning=joined(thoughts),
        logprobs=logprobs or None,
        meta={"responses": {"layout": layout}},
    )
    return [action, *calls]


def _hollow(content: Any, pieces: list[str], field: str) -> Any:
    """Move the text of a string or of parts to `pieces`, and leave holes."""
    if isinstance(content, str) and content:
        pieces.append(content)
        return hole(field)
    if isinstance(content, list):
        return [_hollow(part, pieces, field) for part in content]
    for key in "text", "refusal":
        if isinstance(content, dict) and isinstance(content.get(key), str):
            return {**content, key: _hollow(content[key], pieces, field)}
    return content


def _call(item: Json, kind: str) -> Json:
    call_id = label(item.get("call_id") or item.get("id"))
    if call_id is None:
        raise InputError(f"a `{kind}` item has no `call_id`. Give it the one its output names.")
    extra = rest(item, ("call_id", "name", RESPONSES_ARGUMENTS[kind]))
    if kind == "function_call":
        del extra["type"]
    return event(
        "call",
        call_id=call_id,
        tool=label(item.get("name")) or kind.removesuffix("_call"),
        args=as_arguments(item.get(RESPONSES_ARGUMENTS[kind])),
        meta={"responses": extra} if extra else None,
    )
