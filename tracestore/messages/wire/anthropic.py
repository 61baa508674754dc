"""Anthropic's Messages API over HTTP."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tracestore.messages import anthropic
from tracestore.messages.conversation import Call, converse
from tracestore.messages.delivery import appended
from tracestore.messages.fields import a_list, embedded_json, mapping, objects, present, rest
from tracestore.messages.wire.sse import Written, write_event
from tracestore.schema.kinds import Json

NAME = anthropic.NAME
PATH = "/messages"
ITEMS = "messages"
SYSTEM = "system"

_STREAMED = {"text": ("text",), "thinking": ("thinking", "signature")}
"""The fields of each kind of block that arrive in deltas."""
_ENDING = ("stop_reason", "stop_sequence", "stop_details")
_ERRORS = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large"}


def read_item(item: Json) -> list[Json]:
    return anthropic.read_message(item, echo=True)


def read_reply(reply: Json) -> list[Json]:
    a_list(reply.get("content"), "`content`")
    return anthropic.read_reply(reply | {"role": "assistant"})


def output_of(reply: Json) -> list[Json]:
    return objects(reply.get("content"))


def edit_call(reply: Json, call_id: str, args: str | Json | None) -> None:
    for block in output_of(reply):
        if block.get("type") == "tool_use" and block.get("id") == call_id:
            if args is None:
                reply["content"].remove(block)
            else:
                block["input"] = Call({}, call_id, "", args, "model").object()
            return


def append_to_result(item: Json, text: str) -> Json | None:
    blocks = objects(item.get("content"))
    if not (results := [block for block in blocks if block.get("type") == "tool_result"]):
        return None
    longer = results[-1] | {"content": appended(results[-1].get("content"), text)}
    return item | {"content": [longer if block is results[-1] else block for block in blocks]}


def with_logprobs(request: Json, top: int) -> Json:
    return request


def without_logprobs(payload: Json) -> Json:
    return payload


def join_stream(events: Iterable[Json]) -> Json:
    reply: Json = {"role": "assistant"}
    blocks: dict[Any, Json] = {}
    inputs: dict[Any, str] = {}
    index: Any = 0
    for each in events:
        kind, delta = each.get("type"), mapping(each.get("delta"))
        if kind == "message_start":
            reply |= mapping(each.get("message"))
            blocks = dict(enumerate(map(dict, output_of(reply))))
        elif kind == "content_block_start":
            index = each.get("index", len(blocks))
            blocks[index] = dict(mapping(each.get("content_block")))
        elif kind == "content_block_delta":
            index = each.get("index", index)
            if delta.get("type") == "input_json_delta":
                inputs[index] = inputs.get(index, "") + str(delta.get("partial_json") or "")
            else:
                _absorb(blocks.setdefault(index, {"type": "text"}), delta)
        elif kind == "message_delta":
            usage = mapping(reply.get("usage")) | present(mapping(each.get("usage")))
            reply |= rest(each, ("type", "delta")) | delta | {"usage": usage}
    for index, text in inputs.items():
        # The token limit can cut the arguments off, and then they are no JSON.
        if index in blocks and isinstance(parsed := embedded_json(text), dict):
            blocks[index]["input"] = parsed
    return reply | {"content": list(blocks.values())}


def _absorb(block: Json, delta: Json) -> None:
    for key, value in rest(delta, ("type",)).items():
        if key == "citation":
            block["citations"] = [*(block.get("citations") or ()), value]
        elif isinstance(value, str) and isinstance(block.get(key), str):
            block[key] += value
        else:
            block[key] = value


def written_in(event: Json) -> Iterator[Written]:
    delta = mapping(event.get("delta"))
    for field in "text", "partial_json":
        if isinstance(delta.get(field), str):
            yield Written((event.get("index"), field), delta, field)
    if "content_block" in event:
        yield Written(None, event, "content_block")


def is_finished(events: Sequence[Json]) -> bool:
    return any(each.get("type") == "message_stop" for each in reversed(events))


def stream_error(events: Iterable[Json]) -> Json | None:
    broken = next((each for each in events if each.get("type") == "error"), None)
    return broken and (mapping(broken.get("error")) or broken)


def write_stream(reply: Json, request: Json) -> bytes:
    usage = mapping(reply.get("usage"))
    opening: Json = reply | {"content": [], "stop_reason": None, "stop_sequence": None}
    events: list[Json] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(output_of(reply)):
        streamed = [key for key in _STREAMED.get(str(block.get("type")), ()) if key in block]
        empty = block | dict.fromkeys(streamed, "")
        deltas = [{"type": f"{key}_delta", key: block[key]} for key in streamed]
        if "input" in block:
            empty["input"] = {}
            deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {key: reply[key] for key in _ENDING if key in reply}
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return b"".join(map(write_event, events))


def write_reply(action: Json, calls: Sequence[Json], model: str) -> Json:
    written = anthropic.write_prompt(converse([action, *calls], NAME, repair=False, full=False))
    content = written["messages"][0]["content"] if written["messages"] else []
    usage = action.get("usage", {})
    cached = usage.get("cached_tokens", 0)
    return {
        "id": f"msg_{action.get('id', '')[:24]}",
        "type": "message",
        "role": "assistant",
        "model": action.get("model") or model,
        "content": [{"type": "text", "text": content}] if isinstance(content, str) else content,
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": max(0, usage.get("input_tokens", 0) - cached),
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": cached,
            "output_tokens": usage.get("output_tokens", 0),
        },
    }


def write_error(status: int, message: str) -> Json:
    kind = _ERRORS.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}
