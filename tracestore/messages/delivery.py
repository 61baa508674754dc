"""How a steering event reaches the model: as a message of its own, or inside the last tool result.

The event's `meta.deliver` says which, and without it the event is a message. Where `result` was
asked for and there was none, `meta` is `{"deliver": "user", "asked": "result"}`.
"""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from tracestore.errors import InputError
from tracestore.messages.fields import mapping
from tracestore.schema.kinds import Json

Delivery = Literal["user", "result"]
DELIVERIES = get_args(Delivery)


def checked_delivery(given: object) -> Delivery:
    if given not in DELIVERIES:
        raise InputError(f'\'deliver\' must be "user" or "result", not {given!r}.')
    return "result" if given == "result" else "user"


def delivery_meta(asked: Delivery, has_result: bool) -> Json:
    """What a steering event records of its delivery."""
    if asked == "user":
        return {}
    return {"deliver": asked} if has_result else {"deliver": "user", "asked": asked}


def is_in_result(steering: Json) -> bool:
    return mapping(steering.get("meta")).get("deliver") == "result"


def is_fallback(steering: Json) -> bool:
    """Whether it is a message only because there was no result."""
    return mapping(steering.get("meta")).get("asked") == "result"


def last_result(events: Sequence[Json]) -> int | None:
    """The place of the latest action's last result, unless a compaction has hidden it.

    A workflow has none, since its planner is not shown the results of its calls.
    """
    found = None
    for place in reversed(range(len(events))):
        kind = events[place]["kind"]
        if kind in ("action", "compaction"):
            return found if kind == "action" and "workflow" not in events[place] else None
        if kind == "observation" and found is None:
            found = place
    return None


def appended(content: Any, advice: str, part_type: str = "text") -> str | list[Any]:
    """A result's content, then a blank line, then the advice. After media it is a new part."""
    if not isinstance(content, list):
        return f"{content}\n\n{advice}" if content else advice
    match content:
        case [*others, str(last)]:
            return [*others, appended(last, advice)]
        case [*others, {"text": str(text)} as last]:
            return [*others, {**last, "text": appended(text, advice)}]
    return [*content, {"type": part_type, "text": advice}]
