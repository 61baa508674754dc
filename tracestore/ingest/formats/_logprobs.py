"""Log-probabilities of tokens, in the native shape."""

from typing import Any

from tracestore.ingest.formats._fields import Json, a_list, number


def logprobs_of(source: Any) -> list[Json] | None:
    """Native log-probabilities from a chat choice's, a text completion's, or bare numbers."""
    if isinstance(source, dict) and isinstance(source.get("token_logprobs"), list):
        return _completion_logprobs(source)
    if isinstance(source, dict):
        source = source.get("content") or source.get("refusal")
    if not isinstance(source, list):
        return None
    return [
        {**item, "logprob": number(item.get("logprob"))}
        if isinstance(item, dict)
        else {"logprob": number(item)}
        for item in source
    ] or None


def _completion_logprobs(source: Json) -> list[Json] | None:
    entries: list[Json] = [{"logprob": number(value)} for value in source["token_logprobs"]]
    for column, name in ("tokens", "token"), ("text_offset", "text_offset"):
        for entry, value in zip(entries, a_list(source.get(column) or [], column), strict=False):
            entry[name] = value
    tops = a_list(source.get("top_logprobs") or [], "top_logprobs")
    for entry, top in zip(entries, tops, strict=False):
        if isinstance(top, dict):
            entry["top_logprobs"] = [{"token": key, "logprob": p} for key, p in top.items()]
    return entries or None
