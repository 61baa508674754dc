"""Anthropic messages as events, still without their branch.

`meta.anthropic` holds what a replay in this format needs: the order of a reply's blocks with their
signatures and citations, and with `echo` also the bounds and the other fields of each message.
"""

from itertools import groupby
from typing import Any

from tracestore.errors import InputError
from tracestore.ingest.formats._fields import (
    Json,
    add_meta,
    an_object,
    as_arguments,
    as_content,
    event,
    joined,
    label,
    mapping,
    present,
    rest,
    string,
)
from tracestore.ingest.formats._usage import usage_of
from tracestore.schema.layout import hole


def anthropic_message(message: Any, place: int = 1, *, echo: bool = False) -> list[Json]:
    """One message, or one whole reply of the API with its `model` and `usage`."""
    role = an_object(message, f"message {place}").get("role")
    content = as_content(message.get("content"))
    if role == "assistant":
        events = _reply(content, place)
        known = {"model": string(message.get("model")), "usage": usage_of(message.get("usage"))}
        events[0] |= present(known)
    elif role in ("user", "system", "developer"):
        events = _input(role, content, echo)
    else:
        raise InputError(f"message {place} has the role {role!r}. Use 'user' or 'assistant'.")
    if echo:
        for position, each in enumerate(events[:1] if role == "assistant" else events):
            _shape(each)["joined"] = position > 0
    if extra := rest(message, ("role", "content")):
        if echo:
            _shape(events[0])["fields"] = extra
        else:
            add_meta(events[0], extra)
    return events


def _shape(target: Json) -> Json:
    shape: Json = target.setdefault("meta", {}).setdefault("anthropic", {})
    return shape


def _reply(content: str | list[Any], place: int) -> list[Json]:
    if isinstance(content, str):
        return [event("action", content=content)]
    texts: list[str] = []
    thoughts: list[str] = []
    calls: list[Json] = []
    layout = []
    for block in content:
        match block:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
                layout.append({**block, "text": hole("content")})
            case {"type": "thinking", "thinking": str(thought)} if thought:
                thoughts.append(thought)
                layout.append({**block, "thinking": hole("reasoning")})
            case {"type": "tool_use"}:
                calls.append(_call(block, f"call_{place}_{len(calls) + 1}"))
                layout.append(hole("call"))
            case str():
                texts.append(block)
                layout.append({"type": "text", "text": hole("content")})
            case _:
                layout.append(block)
    meta = {"anthropic": {"layout": layout}}
    return [event("action", content=joined(texts), reasoning=joined(thoughts), meta=meta), *calls]


def _call(block: Json, spare_id: str) -> Json:
    if not isinstance(block.get("name"), str):
        raise InputError("a `tool_use` block has no `name`. Give it the tool's name.")
    extra = rest(block, ("type", "id", "name", "input"))
    return event(
        "call",
        call_id=label(block.get("id")) or spare_id,
        tool=block["name"],
        args=as_arguments(block.get("input")),
        meta={"anthropic": extra} if extra else None,
    )


def _input(role: str, content: str | list[Any], echo: bool) -> list[Json]:
    if isinstance(content, str) or not content:
        return [event("message", role=role, content=content)]
    events: list[Json] = []
    for results, blocks in groupby(content, lambda b: mapping(b).get("type") == "tool_result"):
        if results:
            events += [_result(block, echo) for block in blocks]
        else:
            events.append(event("message", role=role, content=list(blocks)))
    return events


def _result(block: Json, echo: bool) -> Json:
    made = event(
        "observation",
        content=as_content(block.get("content")),
        call_id=label(block.get("tool_use_id")),
        error=True if block.get("is_error") else None,
    )
    extra = rest(block, ("type", "tool_use_id", "content"))
    if not echo:
        add_meta(made, rest(extra, ("is_error",)))
        return made
    if not isinstance(block.get("content"), str | list):
        extra["content"] = block.get("content")
    if extra:
        _shape(made)["block"] = extra
    return made
