"""The Responses API over HTTP."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tracestore.messages import responses
from tracestore.messages.conversation import Call, converse
from tracestore.messages.delivery import appended
from tracestore.messages.fields import a_list, mapping, objects
from tracestore.messages.layout import RESPONSES_ARGUMENTS
from tracestore.messages.wire import chat
from tracestore.messages.wire.sse import Written, write_event
from tracestore.schema.kinds import Json

NAME = responses.NAME
PATH = "/responses"
ITEMS = "input"
SYSTEM = "instructions"

_LOGPROBS = "message.output_text.logprobs"
_ENDINGS = ("response.completed", "response.incomplete")
_TEXT_RESULTS = ("function_call", "custom_tool_call", "local_shell_call", "apply_patch_call")
_TEXT_ARGUMENTS = {
    "function_call": "response.function_call_arguments",
    "custom_tool_call": "response.custom_tool_call_input",
}
"""The calls whose arguments are text, and the events that stream it."""
_ID_PREFIXES = {"message": "msg", "function_call": "fc", "custom_tool_call": "ctc"}

write_error = chat.write_error


def read_item(item: Json) -> list[Json]:
    return responses.read_items([item])


def read_reply(reply: Json) -> list[Json]:
    """What hosted tools return stands among the model's items, and belongs to its one turn."""
    output = filter(responses.is_by_model, objects(a_list(reply.get("output"), "`output`")))
    empty = {"role": "assistant", "content": ""}
    return responses.read_reply(reply | {"output": list(output) or [empty]})


def output_of(reply: Json) -> list[Json]:
    return objects(reply.get("output"))


def edit_call(reply: Json, call_id: str, args: str | Json | None) -> None:
    for item in output_of(reply):
        if item.get("call_id") == call_id and (kind := item.get("type")) in RESPONSES_ARGUMENTS:
            if args is None:
                reply["output"].remove(item)
            else:
                call = Call({}, call_id, "", args, "model")
                edited = call.text() if kind in _TEXT_ARGUMENTS else call.object()
                item[RESPONSES_ARGUMENTS[kind]] = edited
            return


def append_to_result(item: Json, text: str) -> Json | None:
    """The outputs of a computer and of a shell have shapes of their own, with no room for text."""
    kind = str(item.get("type")).removesuffix("_output")
    if kind == item.get("type") or kind not in _TEXT_RESULTS:
        return None
    return item | {"output": appended(item.get("output"), text, "input_text")}


def with_logprobs(request: Json, top: int) -> Json:
    included = request.get("include") or []
    if not isinstance(included, list) or _LOGPROBS in included or request.get("top_logprobs"):
        return request
    return request | {"include": [*included, _LOGPROBS], "top_logprobs": top}


def without_logprobs(payload: Json) -> Json:
    bare = payload | {"logprobs": []} if payload.get("logprobs") else payload
    for key in "response", "item", "part":
        if isinstance(inner := payload.get(key), dict):
            bare = bare | {key: without_logprobs(inner)}
    for key in "output", "content":
        if isinstance(inner := payload.get(key), list):
            bare = bare | {key: [without_logprobs(x) if isinstance(x, dict) else x for x in inner]}
    return bare


def join_stream(events: Iterable[Json]) -> Json:
    reply: Json = {}
    items: dict[Any, Json] = {}
    done = 0
    for each in events:
        kind, index = str(each.get("type")), each.get("output_index", done)
        reply = mapping(each.get("response")) or reply
        if kind.startswith("response.output_item."):
            items[index] = dict(mapping(each.get("item")))
            done += kind.endswith("done")
        elif isinstance(each.get("delta"), str) and index in items:
            _absorb(items[index], kind, each["delta"])
    # Some servers leave the output out of the last event, since they have streamed it.
    return reply | {"output": reply.get("output") or list(items.values())}


def _absorb(item: Json, kind: str, delta: str) -> None:
    """This matters only for a stream that was cut: a finished item comes again whole."""
    if kind == "response.output_text.delta":
        text = "".join(str(part.get("text", "")) for part in objects(item.get("content")))
        item["content"] = [{"type": "output_text", "text": text + delta, "annotations": []}]
    elif kind == f"{_TEXT_ARGUMENTS.get(str(item.get('type')))}.delta":
        field = RESPONSES_ARGUMENTS[item["type"]]
        item[field] = str(item.get(field) or "") + delta


def written_in(event: Json) -> Iterator[Written]:
    if isinstance(event.get("delta"), str):
        yield Written((event.get("output_index"), event.get("type")), event, "delta")
    for field in event.keys() & {"item", "part", "text", "arguments", "input"}:
        yield Written(None, event, field)
    if "output" in (response := mapping(event.get("response"))):
        yield Written(None, response, "output")


def is_finished(events: Sequence[Json]) -> bool:
    return any(each.get("type") in _ENDINGS for each in reversed(events))


def stream_error(events: Iterable[Json]) -> Json | None:
    for each in events:
        if each.get("type") == "response.failed":
            return mapping(mapping(each.get("response")).get("error")) or {"message": "it failed"}
        if each.get("type") == "error" or each.get("error"):
            return mapping(each.get("error")) or each
    return None


def write_stream(reply: Json, request: Json) -> bytes:
    opening: Json = reply | {"status": "in_progress", "output": [], "usage": None}
    events: list[Json] = [
        {"type": f"response.{n}", "response": opening} for n in ("created", "in_progress")
    ]
    for index, item in enumerate(output_of(reply)):
        events += [each | {"output_index": index} for each in _item_events(item)]
    ending = "incomplete" if reply.get("status") == "incomplete" else "completed"
    events.append({"type": f"response.{ending}", "response": reply})
    return b"".join(write_event(each | {"sequence_number": n}) for n, each in enumerate(events))


def _item_events(item: Json) -> Iterator[Json]:
    kind, named = str(item.get("type")), {"item_id": item.get("id")}
    if stem := _TEXT_ARGUMENTS.get(kind):
        field = RESPONSES_ARGUMENTS[kind]
        yield {"type": "response.output_item.added", "item": item | {field: ""}}
        yield named | {"type": f"{stem}.delta", "delta": item.get(field)}
        yield named | {"type": f"{stem}.done", "name": item.get("name"), field: item.get(field)}
    elif kind == "message":
        yield {"type": "response.output_item.added", "item": item | {"content": []}}
        for index, part in enumerate(objects(item.get("content"))):
            place = named | {"content_index": index}
            yield from _part_events(part, place, "content_part", str(part.get("type")))
    elif kind == "reasoning":
        yield {"type": "response.output_item.added", "item": item | {"summary": []}}
        for index, part in enumerate(objects(item.get("summary"))):
            place = named | {"summary_index": index}
            yield from _part_events(part, place, "reasoning_summary_part", "reasoning_summary_text")
    else:
        yield {"type": "response.output_item.added", "item": item}
    yield {"type": "response.output_item.done", "item": item}


def _part_events(part: Json, place: Json, outer: str, inner: str) -> Iterator[Json]:
    field = "refusal" if inner == "refusal" else "text"
    more = {"logprobs": part.get("logprobs") or []} if inner == "output_text" else {}
    yield place | {"type": f"response.{outer}.added", "part": part | {field: ""}}
    yield place | more | {"type": f"response.{inner}.delta", "delta": part.get(field)}
    yield place | more | {"type": f"response.{inner}.done", field: part.get(field)}
    yield place | {"type": f"response.{outer}.done", "part": part}


def write_reply(action: Json, calls: Sequence[Json], model: str) -> Json:
    items = responses.write_prompt(converse([action, *calls], NAME, repair=False, full=False))
    stem, usage = action.get("id", "")[:24], action.get("usage", {})
    read, written = usage.get("input_tokens", 0), usage.get("output_tokens", 0)
    return {
        "id": f"resp_{stem}",
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "model": action.get("model") or model,
        "output": [_as_output(item, f"{stem}{n}") for n, item in enumerate(items["input"])],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": usage.get("cached_tokens", 0)},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": usage.get("reasoning_tokens", 0)},
            "total_tokens": read + written,
        },
    }


def _as_output(item: Json, stem: str) -> Json:
    """An item of a reply has an ID and a status, which one of a request may lack."""
    if isinstance(item.get("content"), str):
        part = {"type": "output_text", "text": item["content"], "annotations": []}
        item = item | {"type": "message", "content": [part]}
    prefix = _ID_PREFIXES.get(str(item.get("type")))
    return {"id": f"{prefix}_{stem}", "status": "completed"} | item if prefix else item
