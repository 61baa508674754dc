"""A steering message, which the agent never sees and so must be put into each later request.

It is anchored to content. An index would move under a sliding window.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tracestore.errors import InputError
from tracestore.live.proxy.exchanges import Exchange, Insertion
from tracestore.live.proxy.prompts import Item, Prompt, items_of, text_of
from tracestore.messages.delivery import appended, is_in_result
from tracestore.messages.fields import mapping, rest
from tracestore.messages.parts import plain_text
from tracestore.messages.wire import Wire, responses
from tracestore.schema.kinds import Json


@dataclass(eq=False)
class Steering:
    event: Json
    follows: Exchange | None
    """The step after which it was given. None is the prompt."""
    skipped: int | None = None
    """How many inputs stand between that step's reply and the message, once that is known."""
    opening: tuple[frozenset[str], str] | None = None
    """Where no reply is quoted to follow: the conversation's tools, and the input to follow."""

    def settle(self, prompt: Prompt, anchors: Sequence[Exchange | None]) -> None:
        """Fixes its place at the end of the first request, but before any system message."""
        quoted = self.follows and self.follows in anchors
        inputs = prompt.inputs[anchors.index(self.follows) if quoted else -1]
        said = [n for n, place in enumerate(inputs, 1) if not prompt.items[place].is_system]
        self.skipped = said[-1] if said else len(inputs)
        if not quoted and inputs:
            self.opening = prompt.tool_names, prompt.items[inputs[self.skipped - 1]].text

    def insertion(self, prompt: Prompt, anchors: Sequence[Exchange | None]) -> Insertion | None:
        """An agent may keep its history in one message, whose end the steering must not follow."""
        if self.follows and is_in_result(self.event):
            return self._inside_result(prompt, anchors)
        if (place := self._place(prompt, anchors)) is None:
            return None
        cut = 0
        if self.opening and _can_split(message := prompt.items[place - 1]):
            cut = len(self.opening[1]) if message.text[len(self.opening[1]) :].strip() else 0
        return Insertion(place, self.item(prompt.wire.NAME), cut)

    def _inside_result(
        self, prompt: Prompt, anchors: Sequence[Exchange | None]
    ) -> Insertion | None:
        inputs = prompt.inputs[anchors.index(self.follows)] if self.follows in anchors else []
        if not inputs:
            return None
        # A harness without tool calls reports a command's result in the next message.
        place = result_among(prompt, inputs) or inputs[0]
        return Insertion(place + 1, self.item(prompt.wire.NAME), inside=True)

    def _place(self, prompt: Prompt, anchors: Sequence[Exchange | None]) -> int | None:
        """Before which item it goes. None if the request has lost the anchor, or never had it."""
        if self.opening:
            tools, text = self.opening
            places = (n for n, item in enumerate(prompt.items, 1) if item.text.startswith(text))
            return next(places, None) if tools == prompt.tool_names else None
        if self.skipped is None or self.follows is None or self.follows not in anchors:
            return None
        number = anchors.index(self.follows)
        inputs, start = prompt.inputs[number], prompt.spans[number - 1][-1] + 1
        # No API takes a message between a call and its result.
        results = [n for n, place in enumerate(inputs, 1) if prompt.items[place].call_id]
        return start + max([min(self.skipped, len(inputs)), *results])

    def item(self, api: str) -> Json:
        role = self.event.get("role", "user")
        role = "user" if api == "anthropic" and role != "assistant" else role
        return {"role": role, "content": plain_text(self.event["content"])}


def result_among(prompt: Prompt, places: Sequence[int]) -> int | None:
    """The place of the last of these items that has a tool's result."""
    items, wire = prompt.items, prompt.wire
    return next((n for n in reversed(places) if wire.append_to_result(items[n].data, "")), None)


def steered(wire: Wire, request: Json, steering: Sequence[Insertion]) -> Json:
    """The request with these messages put in."""
    items = list(items_of(wire, request))
    for place, item, *_ in (each for each in steering if each.inside):
        result, text = items[place - 1], item["content"]
        longer = wire.append_to_result(result, text)
        if longer is None and "role" in result:
            part_type = "input_text" if wire is responses else "text"
            longer = result | {"content": appended(result.get("content"), text, part_type)}
        if longer is None:
            raise InputError("the last tool result takes no text. Steer with a user message.")
        items[place - 1] = longer
    for place, item, cut, _ in (each for each in reversed(steering) if not each.inside):
        if cut:
            whole = items[place - 1]
            parts = _split(whole["content"], cut)
            items[place - 1 : place] = [whole | {"content": part} for part in parts if part]
        items.insert(place, item)
    return request | {wire.ITEMS: items} if steering else request


def _can_split(item: Item) -> bool:
    """Only a plain message has a text that is its content's."""
    content = item.data.get("content")
    return isinstance(content, str) or (not item.call_id and text_of(item.data) == item.text)


def _split(content: str | list[Any], cut: int) -> tuple[str | list[Any], str | list[Any]]:
    """Before and after a place in its text, in which a line break stands between two blocks."""
    if isinstance(content, str):
        return content[:cut], content[cut:]
    for number, block in enumerate(content):
        length = len(text_of({"content": [block]}))
        if cut < length and (text := mapping(block).get("text")) and text[cut:].strip():
            # An API allows few cache marks, so only the later half keeps this block's.
            head = [rest(block, ("cache_control",)) | {"text": text[:cut]}] if cut else []
            return [*content[:number], *head], [
                block | {"text": text[cut:]},
                *content[number + 1 :],
            ]
        if length and cut <= length:
            return content[: number + 1], content[number + 1 :]
        cut -= length + bool(length)
    return content, []
