"""A record of OpenAI chat `messages`, which several formats build on."""

from collections.abc import Callable

from tracestore.errors import InputError
from tracestore.ingest.format import Source
from tracestore.ingest.formats._chat import ROLES, chat_events
from tracestore.ingest.formats._fields import Json, embedded_json, mapping, role_of, string
from tracestore.ingest.formats._records import attempt, request_run, unwrapped
from tracestore.ingest.formats._usage import charge_last_action
from tracestore.schema.transcript import Transcript

REQUEST_KEYS = ("body", "request")
# `metadata` and `user` are left out: data sets use these names for their own ends.
SETTINGS = (
    *("model", "audio", "frequency_penalty", "function_call", "functions", "logit_bias"),
    *("logprobs", "max_completion_tokens", "max_tokens", "modalities", "n", "parallel_tool_calls"),
    *("prediction", "presence_penalty", "prompt_cache_key", "reasoning_effort", "response_format"),
    *("seed", "service_tier", "stop", "store", "stream", "stream_options", "temperature"),
    *("prompt_cache_retention", "safety_identifier"),
    *("tool_choice", "top_logprobs", "top_p", "verbosity", "web_search_options"),
)


def chat_transcript(
    source: Source, stem: str, record: Json, refine: Callable[[list[Json]], list[Json]] = list
) -> Transcript:
    """`refine` may find more in the events, such as calls written as text."""
    record = unwrapped(record, REQUEST_KEYS, "messages")
    messages = record.get("messages")
    if messages is None:
        raise InputError("this record has no `messages`. Give it a list of them, or remove it.")
    messages = embedded_json(messages) or messages
    events = refine(chat_events(messages, echo=True))
    for message in messages:
        if role_of(message) not in ROLES:
            source.unknown(f"message from {message['role']}")
    used, run = request_run(record, "openai", SETTINGS)
    run["agent"] = run["agent"] or string(mapping(record.get("response")).get("model"))
    if "response" not in record:
        charge_last_action(events, record)
    return attempt(source, stem, record, events, ["messages", *used], **run)
