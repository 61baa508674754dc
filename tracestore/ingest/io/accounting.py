"""Finds what a log says and its events do not, whatever the format.

The accountant is shown each record that an importer reads and each event that it yields. What a
`Survey` finds in the records, and no event holds outside its `meta`, is unplaced.
"""

import re
from collections.abc import Collection
from typing import Any

from tracestore.ingest.io.survey import Survey, Tool, meaning, tool_of
from tracestore.ingest.report import Unplaced
from tracestore.messages.fields import as_text, mapping, string
from tracestore.messages.parts import parts_of
from tracestore.schema.kinds import NOTES, Json

_LAID_OUT = (None, "text", "thinking", "redacted_thinking", "reasoning", "message", "compaction")
_JSON_BY_NATURE = ("tool_reference", "search_result")
_REPLAYED = ("replacement_history", "atif")
_WORDS = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ]{7,60}")
_WINDOW = 4 * 2**20
"""Characters of events after which the books are balanced, so that memory stays flat."""
_REMEMBERED = 200_000
_SEARCHES = 300
_EXAMPLE = 60


class Accountant:
    def __init__(self, aside: Collection[str] = ()) -> None:
        self._survey = Survey(aside)
        self._line = self._placed_line = 0
        self._as_content: dict[Tool, int] = {}
        self._recent: list[str] = []
        self._size = 0
        self._placed: set[Any] = set()
        self._placed_before: set[Any] = set()
        self._missed: dict[Any, tuple[str, str, int]] = {}
        self._blocks: dict[str, Unplaced] = {}
        self._has_placed_calls = False

    @property
    def has_only_foreign_calls(self) -> bool:
        return self._survey.has_calls_in_messages and not self._has_placed_calls

    def read(self, record: Any, line: int) -> None:
        self._line = line
        self._survey.read(record, line)

    def place(self, event: Json) -> None:
        kind = event.get("kind")
        if type(kind) is not str or kind in NOTES:
            self._recent += filter(string, mapping(event.get("labels")).values())
            return
        self._placed_line = self._line
        if kind == "call":
            self._has_placed_calls = True
            self._placed.update((("call", str(event.get("call_id"))), str(event.get("tool"))))
            args = event.get("args")
            # A call in a spelling that only its importer knows may have a text among its arguments.
            self._add([v for v in args.values() if type(v) is str] if type(args) is dict else args)
            return
        if kind == "observation":
            self._placed.update((("result", str(event.get("call_id"))), ("result",)))
        elif kind == "action":
            self._add(event.get("reasoning"))
            self._add(event.get("workflow"))
            self._check_layouts(event.get("meta"))
        elif kind == "compaction":  # A replay reads these from `meta`.
            self._add(as_text([mapping(event.get("meta")).get(key) for key in _REPLAYED]))
        self._add(event.get("content"))
        if type(meta := event.get("meta")) is dict and "model_context" in meta:
            self._add_context(meta["model_context"])
        if self._size > _WINDOW:
            self._balance()

    def _add(self, content: Any) -> None:
        if type(content) is str:
            self._recent.append(content)
            self._size += len(content) + 50
        elif type(content) is list:
            for part in content:
                text = part.get("text") if type(part) is dict else part
                if type(text) is not str:
                    shown = parts_of([part])
                    text = shown[0] if shown and type(shown[0]) is str else ""
                    if text and text == as_text(part):  # So a replay shows what it does not know.
                        self._block(part)
                self._add(text)

    def _add_context(self, items: Any) -> None:
        for item in items if type(items) is list else ():
            if type(item) is dict:
                self._add(item.get("content"))

    def _check_layouts(self, meta: Any) -> None:
        """A reply's other blocks are kept only for a replay to the API that made them."""
        for api in ("anthropic", "responses") if type(meta) is dict else ():
            layout = meta[api].get("layout") if type(meta.get(api)) is dict else None
            for block in layout if type(layout) is list else ():
                if type(block) is dict and block.get("type") not in _LAID_OUT:
                    self._block(block)

    def _block(self, block: Any) -> None:
        if type(block) is not dict or not block:
            return
        what = meaning(str(block.get("type")))
        if what and what != "text" and (tool := tool_of(what, block)):
            # Its ID may be placed all the same, since the records of a data set often share IDs.
            self._as_content.setdefault(tool, self._line)
        elif str(block.get("type")) not in _JSON_BY_NATURE:
            name = str(block.get("type") or next(iter(block)))[:_EXAMPLE]
            self._blocks.setdefault(name, Unplaced("block", 0, name, self._line)).count += 1

    def _balance(self) -> None:
        """Strike off what is placed. The rest is missed, unless a later event repeats it."""
        placed, before = self._placed, self._placed_before
        placed.update(map(hash, self._recent))
        texts, tools = self._survey.texts, self._survey.tools
        left = [text for text in texts if not (hash(text) in placed or hash(text) in before)]
        # Importers also join, trim and wrap texts. A search is slow, so a sample may do.
        written, failures = "\n".join(self._recent) if left else "", 0
        for count, text in enumerate(left):
            if count >= _SEARCHES and not failures:
                break
            if not text.strip() or text.startswith(("attachment://", "tc://")):
                continue
            if failures < _SEARCHES and _probe(text) in written:
                placed.add(hash(text))
            else:
                failures += 1
                self._missed[hash(text)] = "text", text.strip()[:_EXAMPLE], texts[text]
        for (what, ids, name), line in tools.items():
            if (what, ids, name) in self._as_content:
                continue
            keys: list[Any] = [(what, id) for id in ids]
            keys = keys or [name if what == "call" else ("result",)]
            if placed.isdisjoint(keys) and before.isdisjoint(keys):
                self._missed[keys[-1]] = what, (name or ids[0])[:_EXAMPLE], line
        for key in self._missed.keys() & placed:
            del self._missed[key]
        texts.clear()
        tools.clear()
        self._recent, self._size = [], 0
        if len(placed) > _REMEMBERED:
            self._placed_before, self._placed = placed, set()

    def unplaced(self, *, holding_back: bool = False) -> list[Unplaced]:
        """With `holding_back`, what was read after the last event is only late, and not lost."""
        self._balance()
        found: dict[str, Unplaced] = {}
        for what, example, line in self._missed.values():
            if not (holding_back and line >= self._placed_line):
                found.setdefault(what, Unplaced(what, 0, example, line)).count += 1
        for (what, ids, name), line in self._as_content.items():
            found.setdefault(what, Unplaced(what, 0, (name or ids[0])[:_EXAMPLE], line)).count += 1
        return [*found.values(), *self._blocks.values()]


def _probe(text: str) -> str:
    """A stretch of the text that reads the same when it is escaped as JSON."""
    words = _WORDS.findall(text, 0, 400)
    return max(words, key=len).strip() if words else text.strip()[:_EXAMPLE]
