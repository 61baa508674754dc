"""Chat Completions over HTTP."""

from collections.abc import Iterable, Iterator, Sequence

from tracestore.messages import chat
from tracestore.messages.delivery import appended
from tracestore.messages.fields import as_text, mapping, objects, present, rest
from tracestore.messages.parts import plain_text
from tracestore.messages.wire.sse import DONE, Written, write_event
from tracestore.schema.kinds import Json

NAME = chat.NAME
PATH = "/chat/completions"
ITEMS = "messages"
SYSTEM = ""

_PIECEWISE = (
    *("content", "refusal", "reasoning", "reasoning_content", "arguments", "input"),
    *("annotations", "text", "summary"),
)
_LISTS = ("choices", "tool_calls", "reasoning_details")


def read_item(item: Json) -> list[Json]:
    return chat.read_message(item, echo=True)


def read_reply(reply: Json) -> list[Json]:
    return chat.read_reply(reply)


def output_of(reply: Json) -> list[Json]:
    return objects([choice.get("message") for choice in objects(reply.get("choices"))[:1]])


def edit_call(reply: Json, call_id: str, args: str | Json | None) -> None:
    for message in output_of(reply):
        for call in objects(message.get("tool_calls")):
            if call.get("id") == call_id:
                if args is None:
                    message["tool_calls"].remove(call)
                elif "custom" in call:
                    call["custom"]["input"] = as_text(args)
                else:
                    call["function"]["arguments"] = as_text(args)
                return


def append_to_result(item: Json, text: str) -> Json | None:
    is_result = item.get("role") in ("tool", "function")
    return item | {"content": appended(item.get("content"), text)} if is_result else None


def with_logprobs(request: Json, top: int) -> Json:
    return request if request.get("logprobs") else request | {"logprobs": True, "top_logprobs": top}


def without_logprobs(payload: Json) -> Json:
    choices = objects(payload.get("choices"))
    if not any(choice.get("logprobs") for choice in choices):
        return payload
    return payload | {"choices": [choice | {"logprobs": None} for choice in choices]}


def join_stream(events: Iterable[Json]) -> Json:
    reply: Json = {}
    for chunk in events:
        _absorb(reply, chunk)
    for choice in reply.setdefault("choices", []):
        choice["message"] = choice.pop("delta", {})
    return reply


def _absorb(whole: Json, chunk: Json) -> None:
    for key, value in present(chunk).items():
        held = whole.get(key)
        if key in _LISTS:
            entries = whole.setdefault(key, [])
            for entry in objects(value):
                if (same := _continued(key, entries, entry)) is None:
                    entries.append(same := {})
                _absorb(same, entry)
        elif isinstance(value, dict) and isinstance(held, dict | None):
            _absorb(whole.setdefault(key, {}), value)
        elif key in _PIECEWISE and isinstance(value, str | list) and type(held) is type(value):
            whole[key] = held + value  # type: ignore[operator]
        elif value != "" or held is None:
            whole[key] = value


def _continued(key: str, entries: list[Json], delta: Json) -> Json | None:
    """The entry that a delta adds to. Some servers give no `index`, or the same to every call."""
    index = delta.get("index")
    if key == "choices":
        return next((each for each in entries if (each.get("index") or 0) == (index or 0)), None)
    if key == "tool_calls" and delta.get("id"):
        named = [each for each in entries if each.get("id") == delta["id"]]
        same = [each for each in named if index is None or each.get("index") == index]
        # A delta with another ID and no name is a server's slip, not another call.
        if same or index is None or mapping(delta.get("function")).get("name"):
            return same[-1] if same else None
    for each in reversed(entries):
        is_alike = key == "tool_calls" or each.get("type") == delta.get("type")
        if is_alike and index in (None, each.get("index")):
            return each
    return None


def written_in(event: Json) -> Iterator[Written]:
    for choice in objects(event.get("choices")):
        delta = mapping(choice.get("delta"))
        places = [(None, delta, "content")]
        for call in objects(delta.get("tool_calls")):
            for kind, field in ("function", "arguments"), ("custom", "input"):
                places.append((call.get("index"), mapping(call.get(kind)), field))
        for index, holder, field in places:
            if isinstance(holder.get(field), str):
                yield Written((choice.get("index"), index, field), holder, field)


def is_finished(events: Sequence[Json]) -> bool:
    choices = (choice for each in reversed(events) for choice in objects(each.get("choices")))
    return any(choice.get("finish_reason") for choice in choices)


def stream_error(events: Iterable[Json]) -> Json | None:
    for chunk in events:
        for part in chunk, *objects(chunk.get("choices")):
            if part.get("error") or part.get("finish_reason") == "error":
                error = part.get("error") or "the reply broke off"
                return error if isinstance(error, dict) else {"message": as_text(error)}
    return None


def write_stream(reply: Json, request: Json) -> bytes:
    head = rest(reply, ("choices", "usage")) | {"object": "chat.completion.chunk"}
    chunks = []
    for index, choice in enumerate(objects(reply.get("choices"))):
        delta = {"role": "assistant"} | present(mapping(choice.get("message")))
        if calls := objects(delta.get("tool_calls")):
            delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(calls)]
        said = {"index": index, "delta": delta, "logprobs": choice.get("logprobs")}
        reason = choice.get("finish_reason") or "stop"
        end: Json = {"index": index, "delta": {}, "finish_reason": reason}
        chunks += [head | {"choices": [said | {"finish_reason": None}]}, head | {"choices": [end]}]
    if usage := reply.get("usage"):
        # A client that did not ask for a chunk without choices may not survive one.
        if not chunks or mapping(request.get("stream_options")).get("include_usage"):
            chunks.append(head | {"choices": []})
        chunks[-1]["usage"] = usage
    return b"".join([*map(write_event, chunks), DONE])


def write_reply(action: Json, calls: Sequence[Json], model: str) -> Json:
    message = chat.write_message("assistant", plain_text(action.get("content") or "") or None)
    if calls:
        message["tool_calls"] = [
            chat.write_call(call["call_id"], call["tool"], as_text(call["args"])) for call in calls
        ]
    usage = action.get("usage", {})
    read, written = usage.get("input_tokens", 0), usage.get("output_tokens", 0)
    ending = "tool_calls" if calls else "stop"
    return {
        "id": f"chatcmpl-{action.get('id', '')[:24]}",
        "object": "chat.completion",
        "created": 0,
        "model": action.get("model") or model,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": ending}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


def write_error(status: int, message: str) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
