"""What an event says, as blocks of prose, code and pictures that are safe to put in a page."""

import base64
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from tracestore.messages.parts import IMAGE_TYPES, Media, parts_of, plain_text
from tracestore.replay.texts import without_colours
from tracestore.schema.kinds import Json
from tracestore.web.edits import Diff, diff_lines, is_diff, with_diffs
from tracestore.web.markup import coloured, directed, marked, prose, tidy
from tracestore.web.matches import Sought

_UNFOLDED_LINES, _UNFOLDED_PROSE, _LINE = 14, 40, 90
_MOST_ARGUMENTS, _AROUND, _MOST_JSON = 40, 1500, 4000
_JSON = re.compile(r'\[?\{".*[}\]]\s*', re.DOTALL)
"""Objects, which read as a wall unless their keys stand out."""
_OF_ARGUMENT = {"command": "bash", "cmd": "bash", "code": "python", "sql": "sql"}
_FILE_TEXTS, _FILE_NAMES = ("content", "file_text"), ("file_path", "filePath", "path")


@dataclass(frozen=True)
class Text:
    stretches: list[tuple[int, Markup]]
    """Each with the number of characters that are left out before it."""
    code: bool
    lines: int
    long: bool
    changed: bool = False
    found: bool = False
    """Whether it holds what was searched for."""
    diff: bool = False

    @property
    def left_out(self) -> int:
        return sum(skipped for skipped, _ in self.stretches)


@dataclass(frozen=True)
class Picture:
    index: int
    """Its place among the pictures of its event."""
    media_type: str
    data: bytes

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"


Block = Text | Picture
Arguments = list[tuple[str | None, Text]]


@dataclass(frozen=True)
class Layout:
    """`against` is always the same thing on another branch: what differs from it is marked."""

    limit: int
    """A longer text keeps its start, its end, and the surroundings of what is `sought`."""
    sought: Sought | None = None

    def blocks(self, content: Any, *, code: bool = False, against: Any = None) -> list[Block]:
        if content and isinstance(content, str) and isinstance(against, str):
            return [self.text(content, code=code, against=against)]
        found: list[Block] = []
        shown = 0
        for part in parts_of(content):
            if isinstance(part, str):
                found.append(self.text(part, code=code))
            elif picture := _picture(part, shown):
                found.append(picture)
                shown += 1
            else:
                found.append(self.text(str(part)))  # Named and never fetched.
        return found

    def text(
        self,
        source: str,
        *,
        code: bool = False,
        language: str | None = None,
        against: str | None = None,
    ) -> Text:
        if code and not language and len(source) <= _MOST_JSON and _JSON.fullmatch(source):
            language = "json"
        diff, own_signs = code and language != "json" and is_diff(source), type(source) is not Diff
        changed = against is not None and against != source
        words = None if against is None or diff else marked(source, against)
        whole = words and len(source) <= self.limit
        stretches, found, wrapped = [], False, 0
        for skipped, piece in self._stretches(without_colours(source)):
            shown = tidy(piece)
            wrapped += sum(math.ceil(len(line) / _LINE) or 1 for line in shown.split("\n"))
            if diff:
                html = diff_lines(shown, own_signs=own_signs)
            else:
                html = (whole and words) or (coloured(shown, language) if code else prose(shown))
                html = html if language else directed(html)
            with_match = self.sought and self.sought.mark(html)
            stretches.append((skipped, with_match or html))
            found |= bool(with_match)
        long = wrapped > (_UNFOLDED_PROSE if diff else _UNFOLDED_LINES)
        lines = source.strip("\n").count("\n") + 1
        return Text(stretches, code, lines, long, changed and not whole, found, diff)

    def arguments(self, args: Any, against: Any = None) -> Arguments:
        """A row per argument, or one with no name where they are not a small JSON object."""
        ours, theirs = named_arguments(args), None if against is None else named_arguments(against)
        file = next((ours[name] for name in _FILE_NAMES if name in ours), "")
        languages = _OF_ARGUMENT | dict.fromkeys(_FILE_TEXTS, file.rpartition(".")[2] or None)
        rows = []
        for name, value in ours.items():
            other = None if theirs is None else theirs.get(name, "")
            language = languages.get(name or "")
            rows.append((name, self.text(value, code=True, language=language, against=other)))
        return rows

    def _stretches(self, source: str) -> Iterator[tuple[int, str]]:
        if len(source) <= self.limit:
            yield 0, source
            return
        head, tail = self.limit - self.limit // 4, len(source) - self.limit // 4
        # Whole lines where they are short, since a diff's line starts with its sign.
        head = max(source.rfind("\n", max(head - _LINE * 2, 0), head), 0) or head
        spans = [(0, head), (_line_start(source, tail), len(source))]
        if match := self.sought and self.sought.pattern.search(source):
            start = _line_start(source, max(match.start() - _AROUND, 0))
            spans.insert(1, (start, min(match.end(), start + self.limit) + _AROUND))
        merged = [list(spans[0])]
        for start, end in sorted(spans[1:]):
            if start <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        done = 0
        for start, end in merged:
            yield start - done, source[start:end]
            done = end


def _line_start(source: str, place: int) -> int:
    return source.rfind("\n", max(place - _LINE * 2, 0), place) + 1 or place


def pictures(event: Json) -> list[Picture]:
    media = (part for part in parts_of(event.get("content")) if isinstance(part, Media))
    found: list[Picture] = []
    for part in media:
        found += filter(None, [_picture(part, len(found))])
    return found


def whole_text(event: Json) -> str:
    """All that an entry shows of an event, with nothing left out."""
    texts = [plain_text(event.get(name)) for name in ("reasoning", "content", "workflow")]
    texts += [event[name] for name in ("error", "reason") if isinstance(event.get(name), str)]
    for name, value in named_arguments(event.get("args") or event.get("labels")).items():
        texts.append(value if name is None else f"{name}:\n{value}")
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def named_arguments(args: Any) -> dict[str | None, str]:
    fields = args
    if isinstance(args, str):
        try:
            fields = json.loads(args, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError):
            fields = None
    if isinstance(fields, dict) and len(fields) <= _MOST_ARGUMENTS:
        return {name: _serialised(value) for name, value in with_diffs(fields).items()}
    return {None: _serialised(args)} if args else {}


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a repeated key would hide one of its values")
    return dict(pairs)


def _serialised(value: Any) -> str:
    if isinstance(value, str) and (value.strip() or isinstance(value, Diff)):
        return value
    line = json.dumps(value, ensure_ascii=False)
    if isinstance(value, list) and (len(line) > _LINE or "\\n" in line):
        # An item to a line, so that a script in a command's arguments reads as one.
        if all(isinstance(item, str) for item in value):
            return "\n".join(value)
        return ",\n".join(json.dumps(item, ensure_ascii=False) for item in value)
    return line if len(line) <= _LINE else as_json(value)


def _picture(media: Media, index: int) -> Picture | None:
    """Only raster images that the log itself holds. SVG can carry scripts."""
    if not media.data or media.media_type not in IMAGE_TYPES:
        return None
    try:
        data = base64.b64decode(media.data)
    except ValueError:
        return None
    return Picture(index, media.media_type, data) if data else None
