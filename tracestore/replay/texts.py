"""What an event says, as plain text."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from tracestore.messages.fields import as_text, embedded_json
from tracestore.messages.parts import plain_text
from tracestore.schema.kinds import Json

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
_SPACE = r"[ \t\n\r\f\v]+"
_LETTER = r"[0-9A-Za-z\x80-\U0010ffff]"
"""Part of a word, as the search index cuts them."""


def said(event: Json) -> str:
    """An event's text, for people to read and to search."""
    parts = [plain_text(event[name]) for name in ("reasoning", "content") if name in event]
    parts += [event[name] for name in ("task", "workflow") if name in event]
    if "args" in event or "tool" in event:
        parts.append(f"{event.get('tool', '')} {as_text(event.get('args', ''))}".strip())
    if isinstance(event.get("error"), str) and event["error"] not in parts:
        parts.append(event["error"])
    if "labels" in event:
        parts.append(as_text(event["labels"]))
    return "\n".join(filter(None, parts))


def searchable(event: Json) -> str:
    """Also the strings in arguments that JSON spells differently, such as code with quotes."""
    text = said(event)
    if "args" not in event or "\\" not in text:
        return text
    strings = _strings(embedded_json(event["args"]) or event["args"])
    return "\n".join([text, *(each for each in strings if each not in text)])


def without_colours(text: str) -> str:
    """As a terminal shows it."""
    return _COLOURS.sub("", text) if "\x1b" in text else text


def phrase(text: str) -> str:
    """A pattern for text as people copy it, in which any white space stands for any other.

    White space at either end stands for the end of a word. Beside JSON's punctuation it may be
    absent, since the viewer spaces out arguments that the log holds without any.
    """
    words = re.split(_SPACE, without_colours(text))
    if not (joined := "".join(words)):
        return re.escape(text)
    inner = ""
    for last, word in pairwise(["", *filter(None, words)]):
        is_optional = last.endswith((",", '":', "{", "[")) or word[0] in "}]"
        inner += (last and f"(?:{_SPACE}){'?' * is_optional}") + re.escape(word)
    first, last = joined[0], joined[-1]
    before = f"(?<!{_LETTER})" if not words[0] and re.match(_LETTER, first) else ""
    after = f"(?!{_LETTER})" if not words[-1] and re.match(_LETTER, last) else ""
    return before + inner + after


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
