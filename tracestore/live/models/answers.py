"""Gets a whole answer from a model whose reasoning may use up the token limit."""

import json
import secrets
from contextlib import suppress
from dataclasses import replace

from tracestore.live.protocols import (
    Ask,
    ContextOverflowError,
    InfrastructureError,
    Reply,
    Request,
)
from tracestore.schema.kinds import Json

ROOM = 4096
"""Tokens for a model to think in, beyond those of its answer."""


class UnansweredError(InfrastructureError):
    """The model wrote nothing whole, so there is no advice or review whose arm could be scored."""


def ask_for_text(ask: Ask, request: Request, model: str = "agent") -> Reply:
    """A reply with text or calls that the limit did not cut off. It asks up to three times."""
    reply = ask(request, model)
    for room in ROOM, 4 * ROOM:
        if _is_whole(reply, request):
            return reply
        limit = max(request.max_tokens or 0, reply.usage.get("output_tokens") or 0) + room
        # The last try is a fresh draw, or the cache would fail every later sweep in the same way.
        seed = request.seed if room == ROOM else secrets.randbits(31)
        # Some servers look for the stop texts in the reasoning too.
        stop = () if reply.reasoning else request.stop
        try:
            reply = ask(replace(request, max_tokens=limit, seed=seed, stop=stop), model)
        except ContextOverflowError:  # The room does not fit, which is no failure of the agent's.
            break
        reply = replace(reply, content=before_stop(reply.content, request))
    if _is_whole(reply, request):
        return reply
    problem = "was cut off by the token limit" if reply.cut_off else "is blank"
    raise UnansweredError(f"the answer of the model {model!r} {problem}, even with room to think.")


def before_stop(text: str, request: Request) -> str:
    """The text up to the first of the request's stop texts."""
    start = request.prefill if text.startswith(request.prefill) else ""
    written = text.removeprefix(start)
    for stop in filter(None, request.stop):
        written = written.split(stop)[0]
    return start + written


def object_in(text: str) -> Json:
    """The reply's JSON object, alone or fenced. One amid prose may be a quotation."""
    bare = text.rpartition("</think>")[2].strip().strip("`").removeprefix("json")
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(bare, strict=False), dict):
            return found
    return {}


def _is_whole(reply: Reply, request: Request) -> bool:
    written = reply.content.removeprefix(request.prefill).strip()
    return bool(written or reply.calls) and not reply.cut_off
