"""A `Request` as the body that each API takes, and that API's answer as a `Reply`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tracestore.live.messages import events_behind, text_of, user
from tracestore.live.protocols import Call, ContextOverflowError, Reply, Request
from tracestore.messages import anthropic, chat, reasoning, responses
from tracestore.messages.conversation import converse, kept
from tracestore.messages.fields import count, mapping, number, present
from tracestore.messages.layout import fill, hole
from tracestore.messages.parts import pieces_of, plain_text
from tracestore.messages.tools import write_tools
from tracestore.schema.kinds import Json

PATHS = {chat.NAME: "/chat/completions", responses.NAME: "/responses", anthropic.NAME: "/messages"}
NOT_HELD = "cannot be held to a JSON schema, so only the prompt states it"

_ANTHROPIC_LIMIT = 16000  # That API requires one, and thinking counts against it.
_RESPONSES_LEAST = 16


def with_schema_stated(request: Request) -> Request:
    """Some servers ignore a schema without a word, and others never show it to the model."""
    if not request.schema or request.schema_stated:
        return request
    wanted = f"Answer with one JSON object of this schema: {json.dumps(request.schema)}"
    return replace(request, messages=[*request.messages, user(wanted)])


def holds_schema(body: Json) -> bool:
    """Whether the body asks for decoding that is held to a schema."""
    formats = [mapping(body.get(key)).get("format") for key in ("text", "output_config")]
    formats.append(body.get("response_format"))
    return any(mapping(each).get("type") == "json_schema" for each in formats)


def write_body(api: str, model: str, request: Request, top_logprobs: int, extra: Json) -> Json:
    """The request must already hold the model's own limit and temperature, where it had none."""
    body: Json = {"model": model, "temperature": request.temperature}
    if api == responses.NAME:
        body |= _responses(model, request, top_logprobs)
        if "reasoning_effort" in extra:  # The user may have written it for the chat API.
            extra = dict(extra)
            body["reasoning"] = {"effort": extra.pop("reasoning_effort")}
    elif api == anthropic.NAME:
        body |= _anthropic(model, request, mapping(extra.get("thinking")))
    else:
        body |= _chat(model, request, top_logprobs)
    merged = {k: body[k] | v for k, v in extra.items() if mapping(v) and mapping(body.get(k))}
    return present(body) | extra | merged


def _chat(model: str, request: Request, top_logprobs: int) -> Json:
    messages = []
    for message in request.messages:
        events = events_behind(message, model)
        messages.append(reasoning.with_state(message, events[0], events[1:]) if events else message)
    schema = {"name": "answer", "strict": True, "schema": request.schema}
    return {
        "messages": messages,
        "tools": list(request.tools) or None,
        "max_tokens": request.max_tokens,
        "stop": list(request.stop) or None,
        "seed": request.seed,
        "logprobs": request.logprobs or None,
        "top_logprobs": top_logprobs or None if request.logprobs else None,
        "response_format": request.schema and {"type": "json_schema", "json_schema": schema},
    }


def _responses(model: str, request: Request, top_logprobs: int) -> Json:
    schema = {"type": "json_schema", "name": "answer", "strict": True, "schema": request.schema}
    included = ["reasoning.encrypted_content", *["message.output_text.logprobs"] * request.logprobs]
    return _prompt(responses, model, request.messages) | {
        "tools": write_tools(list(request.tools), responses.write_tool)[0] or None,
        "max_output_tokens": request.max_tokens and max(request.max_tokens, _RESPONSES_LEAST),
        "store": False,  # The state comes back encrypted, so it outlives the provider's copy.
        "include": included,
        "top_logprobs": top_logprobs or None if request.logprobs else None,
        "text": request.schema and {"format": schema},
    }


def _anthropic(model: str, request: Request, thinking: Json) -> Json:
    messages, tools = request.messages, list(request.tools)
    called = [call["function"]["name"] for each in messages for call in each.get("tool_calls", ())]
    if unusable := bool(called and not tools):
        # Thinking is bound to the tools that it was written with, so here it stays behind.
        messages, tools = (
            [dict(each) for each in messages],
            [{"name": n} for n in sorted({*called})],
        )
    limit, budget = request.max_tokens or _ANTHROPIC_LIMIT, thinking.get("budget_tokens", 0)
    schema = {"type": "json_schema", "schema": request.schema}
    return _prompt(anthropic, model, messages) | {
        "tools": write_tools(tools, anthropic.write_tool)[0] or None,
        "tool_choice": {"type": "none"} if unusable else None,
        "max_tokens": limit if limit > budget else limit + budget,
        "stop_sequences": [stop for stop in request.stop if stop.strip()] or None,
        "output_config": request.schema and {"format": schema},
    }


def _prompt(api: Any, model: str, messages: Sequence[Json]) -> Json:
    events: list[Json] = []
    for place, message in enumerate(messages, 1):
        events += events_behind(message, model) or chat.read_message(message, place)
    return dict(api.write_prompt(converse(events, api.NAME, repair=True, full=False)))


def read_answer(api: str, model: str, answer: Json) -> Reply:
    """An answer of the wrong shape raises whatever reading it raises."""
    if api == chat.NAME:
        action, *calls = _chat_events(answer)
        cut_off = answer["choices"][0].get("finish_reason") == "length"
    elif api == responses.NAME:
        cut_off = mapping(answer.get("incomplete_details")).get("reason") == "max_output_tokens"
        output = answer["output"] or [{"role": "assistant", "content": ""}]
        action, *calls = responses.read_reply(answer | {"output": output})
    else:
        if answer.get("stop_reason") == "model_context_window_exceeded":
            raise ContextOverflowError("the reply reached the end of the context window.")
        cut_off = answer.get("stop_reason") == "max_tokens"
        action, *calls = anthropic.read_reply(answer)
    meta, thought = _state(action, api), action.get("reasoning")
    if isinstance(thought, list):  # A reply has one text, but each piece has its own signature.
        meta = fill(meta, {"reasoning": iter(pieces_of(thought))})
    name = action.get("model") or model
    if not reasoning.same_model(name, model):
        meta[reasoning.ASKED] = model
    return Reply(
        text_of(action.get("content")),
        [
            Call(call["tool"], _arguments(call, api), call["call_id"], _state(call, api))
            for call in calls
        ],
        plain_text(thought) if thought else None,
        name,
        _usage(action.get("usage", {}), mapping(answer.get("usage"))),
        [_logprob(token) for token in action.get("logprobs", ())] or None,
        cut_off=cut_off,
        meta=meta,
    )


def _chat_events(answer: Json) -> list[Json]:
    action, *calls = chat.read_reply(answer, place=0)
    message, thought = answer["choices"][0]["message"], action.get("reasoning")
    state = reasoning.state_of(message)
    action["meta"] = {
        chat.NAME: {k: hole("reasoning") if v == thought else v for k, v in state.items()}
    }
    for call, source in zip(calls, message.get("tool_calls") or (), strict=False):
        call["meta"] = {chat.NAME: reasoning.state_of(source)}
    return [action, *calls]


def _state(event: Json, api: str) -> Json:
    return {api: state} if (state := kept(event, api)) else {}


def _arguments(call: Json, api: str) -> str | Json:
    arguments: str | Json = call["args"]
    return arguments if api == anthropic.NAME else arguments or ""


def _usage(usage: Json, source: Json) -> Json:
    usage = dict(usage)
    # Gemini bills its thinking as output, but counts it only in the total.
    read, written = usage.get("input_tokens", 0), usage.get("output_tokens", 0)
    if read and (hidden := (count(source.get("total_tokens")) or 0) - read - written) > 0:
        usage |= {"output_tokens": written + hidden, "reasoning_tokens": hidden}
    if source.get("is_byok") and "cost" in usage:  # OpenRouter's `cost` is then only its fee.
        details = mapping(source.get("cost_details"))
        usage["cost"] += number(details.get("upstream_inference_cost")) or 0
    return usage


def _logprob(token: Json) -> Json:
    entry = {"token": token.get("token"), "logprob": token.get("logprob")}
    if alternatives := token.get("top_logprobs"):
        entry["top_logprobs"] = [_logprob(alternative) for alternative in alternatives]
    return entry
