"""Events as the entries of a transcript."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from tracestore.messages.delivery import is_fallback, is_in_result, last_result
from tracestore.messages.parts import plain_text
from tracestore.query.labels import as_label
from tracestore.query.samples import LABEL as PLAN
from tracestore.replay.texts import searchable
from tracestore.schema.kinds import Json, takeover_of
from tracestore.schema.rules import Progress
from tracestore.schema.timeouts import TIMED_OUT, observed_timeout
from tracestore.text import counted
from tracestore.web.content import Arguments, Block, Layout, Text, named_arguments
from tracestore.web.display import number, signed
from tracestore.web.errored import differing_texts, fault_of
from tracestore.web.matches import Sought

IN_A_LIST = 20_000
"""How many characters of one text a page holds beside other events."""
SUBAGENT = "subagent"
"""The label by which a log names the run that a call started."""

_TITLES = {"action": "agent", "observation": "result", "continuation": "fork"}
_TEXTS = ("content", "reasoning", "workflow", "error", "reason", "args")
_RESULTS = {True: "succeeded", False: "failed"}
_WITH_CALL = ("review", "patch", "observation")
_CAPTIONS = ("command", "cmd", "description", "file_path", "path", "pattern", "query", "url")
_DEEP_PATH = re.compile(r"(?:/[^/\s]+){4,}")
_GIST, _TAG, _EXCERPT = 120, 60, 600


@dataclass
class Subagent:
    name: str
    is_stored: bool = False
    steps: int = 0
    entries: list["Entry"] = field(default_factory=list)
    left_out: int = 0
    """How many of its events only its own page shows."""


@dataclass
class Entry:
    event: Json
    title: str
    facts: list[str] = field(default_factory=list)
    failed: bool = False
    reasoning: list[Block] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    arguments: Arguments = field(default_factory=list)
    replaced: Arguments = field(default_factory=list)
    """The arguments before a patch."""
    tags: dict[str, str] = field(default_factory=dict)
    """An annotation's short labels."""
    bookkeeping: Arguments = field(default_factory=list)
    cites: list[Json] = field(default_factory=list)
    notes: list["Entry"] = field(default_factory=list)
    attached: list["Entry"] = field(default_factory=list)
    """A call's reviews, patches and result."""
    subagents: list[Subagent] = field(default_factory=list)


Group = list[Json]
"""An event, and if it is a call, those that belong to it."""


class Transcript:
    """One path, or its end from the start of a step. It lays out only what a page asks for."""

    def __init__(
        self, path: Sequence[Json], notes: Iterable[Json] = (), limit: int = IN_A_LIST
    ) -> None:
        self.path, self._layout = path, Layout(limit)
        self.by_id = {event["id"]: event for event in path}
        self._sought: dict[str, Sought] = {}
        self._calls: dict[str, Json] = {}
        self._cancelled: set[str] = set()
        self._follow_calls()
        self.notes: dict[str, list[Json]] = defaultdict(list)
        self._started: dict[str, list[str]] = defaultdict(list)
        for note in notes:
            if isinstance(name := _labels(note).get(SUBAGENT), str):
                self._started[self._calls.get(note["target"], {"id": note["target"]})["id"]] += [
                    name
                ]
            # An annotation with neither is a source's bookkeeping. The event's own page has it.
            if note["kind"] == "annotation" and (note.get("labels") or note.get("signals")):
                self.notes[note["target"]].append(note)
        actions = pairwise(event for event in path if "model" in event)
        self._same_model = {now["id"] for last, now in actions if last["model"] == now["model"]}

    def seek(self, id: str, text: str) -> None:
        """Unfold this event, and mark the text in it."""
        self._sought[id] = Sought.of(text)

    def call_of(self, event: Json) -> Json | None:
        """The call that an event makes, answers or edits, with its arguments as they then are."""
        call = event if event["kind"] == "call" else self._calls.get(event["id"])
        return call | {"args": event.get("args")} if call and event["kind"] == "patch" else call

    def groups(self, events: Iterable[Json]) -> list[Group]:
        """Parallel calls are answered in any order, so each result moves up to its call."""
        found: dict[str, Group] = {}
        for event in events:
            call = self._calls.get(event["id"]) if event["kind"] in _WITH_CALL else None
            lead = call["id"] if call and call["id"] in found else event["id"]
            found.setdefault(lead, []).append(event)
        return list(found.values())

    def entries(self, groups: Iterable[Group]) -> list[Entry]:
        return [
            replace(self.entry(lead), attached=[self.entry(e, under_call=True) for e in rest])
            for lead, *rest in groups
        ]

    def entry(self, event: Json, against: Json | None = None, *, under_call: bool = False) -> Entry:
        """`against` is the event that it is compared with."""
        kind, other, sought = event["kind"], against or {}, self._sought.get(event["id"])
        layout = replace(self._layout, sought=sought) if sought else self._layout
        entry = Entry(event, event["role"] if kind == "message" else _TITLES.get(kind) or kind)
        if takeover_of(event) is not None:
            entry.title = "takeover"
        entry.failed = bool(failure(event))
        if (call := self._calls.get(event["id"])) and not under_call:
            entry.facts.append(f"{'of' if kind == 'observation' else 'at'} {gist(call)}")
        entry.facts += filter(None, self._facts(event))
        entry.reasoning = layout.blocks(plain_text(event.get("reasoning")))
        code = kind == "observation"
        entry.blocks = layout.blocks(event.get("content"), code=code, against=other.get("content"))
        if workflow := event.get("workflow"):
            theirs = other.get("workflow")
            entry.blocks.append(layout.text(workflow, code=True, language="python", against=theirs))
        for name in "error", "reason":
            if isinstance(event.get(name), str) and event[name] != event.get("content"):
                entry.blocks.append(layout.text(event[name]))
        if kind == "patch" and call and "args" in event:
            entry.arguments = layout.arguments(event["args"], call.get("args"))
            entry.replaced = self._layout.arguments(call.get("args"), event["args"])
        elif kind in ("call", "patch"):
            entry.arguments = layout.arguments(event.get("args"), other.get("args"))
        elif kind == "annotation":
            self._add_labels(entry, layout)
        elif kind == "outcome":
            _add_fault(entry, layout)
        if sought and not sought.is_marked:  # It matched the log's spelling, such as raw JSON.
            entry.blocks.append(Layout(_EXCERPT, sought).text(searchable(event), code=True))
        entry.notes = _plans_together(
            self.entry(note)
            for note in self.notes.get(event["id"], ())
            if note["id"] in self._sought or list(_labels(note)) != [SUBAGENT]
        )
        entry.subagents = list(map(Subagent, dict.fromkeys(self._started.get(event["id"], ()))))
        return entry

    def weight(self, group: Group) -> int:
        """About how many characters it holds. Notes do not count, so new ones move no page."""
        texts = (event.get(name) for event in group for name in _TEXTS)
        return sum(min(_length(text), self._layout.limit * _parts(text)) for text in texts if text)

    def _add_labels(self, entry: Entry, layout: Layout) -> None:
        event = entry.event
        labels = dict(_labels(event))
        if PLAN in labels:
            entry.bookkeeping = layout.arguments({PLAN: labels.pop(PLAN)})
        if not layout.sought:
            entry.tags = tags_of(event)
        rest = {name: value for name, value in labels.items() if name not in entry.tags}
        entry.arguments = layout.arguments(rest if _labels(event) else event.get("labels"))
        if isinstance(scan := (event.get("meta") or {}).get("scan"), dict):
            entry.facts.append(f"by {scan.get('model')}")
            entry.blocks.append(layout.text(str(scan.get("reason") or "")))
            cited = scan["cites"] if isinstance(scan.get("cites"), list) else ()
            entry.cites = [self.by_id[id] for id in map(str, cited) if id in self.by_id]

    def _follow_calls(self) -> None:
        """Find the call that each result or edit belongs to, as the store's rules do."""
        progress, calls = Progress(), {}
        for event in self.path:
            pending = list(progress.pending)
            touched = progress.advance(event["kind"], event)
            if event["kind"] == "call":
                calls[progress.calls] = event
            elif touched in calls:
                self._calls[event["id"]] = calls[touched]
                if event["kind"] == "patch":
                    calls[touched] = calls[touched] | {"args": event.get("args")}
            if event["kind"] == "replacement":
                left = {each.number for each in progress.pending}
                for each in pending:
                    if each.number not in left:
                        self._cancelled.add(calls[each.number]["id"])

    def _delivery(self, steering: Json) -> str:
        """How the advice reached the model."""
        if not is_in_result(steering):
            return f"as {steering['role']}" + ", since there was no result" * is_fallback(steering)
        if steering["id"] in self.by_id:
            before = self.path[: self.path.index(steering)]
            place = last_result(before)
            if place is not None and (call := self._calls.get(before[place]["id"])):
                return f"appended to the result of {gist(call)}"
        return "appended to the last result"

    def _facts(self, event: Json) -> Iterator[str | None]:
        match event["kind"]:
            case "run" if event.get("tools"):
                yield counted(len(event["tools"]), "tool")
            case "continuation":
                yield event.get("arm") and f"{event['arm']}, draw {event['draw']}"
                yield "inferred" if event.get("inferred") else None
            case "call":
                yield "by the workflow" if event["by"] == "workflow" else None
                yield "cancelled" if event["id"] in self._cancelled else None
            case "observation":
                yield failure(event)
            case "review":
                yield f"granted {event['granted']}, realized {event['realized']}"
                yield None if event["status"] == "ok" else event["status"]
            case "steering":
                yield self._delivery(event)
                yield from _origin(event.get("meta") or {})
            case "action" if (takeover := takeover_of(event)) is not None:
                yield "another model acted for the agent"
                yield from _origin(takeover)
            case "outcome":
                yield "no score" if event["score"] is None else f"score {number(event['score'])}"
                yield from (_RESULTS.get(event.get("success", "")), event.get("status"))
            case "annotation":
                signals = event.get("signals") or {}
                yield from (f"{name} {number(value)}" for name, value in signals.items())
        yield None if event["id"] in self._same_model else event.get("model")
        if (written := event.get("usage", {}).get("output_tokens")) is not None:
            yield f"{counted(written, 'token')} out"
        yield "erased" if "body" in event.get("erased", ()) else None


def failure(event: Json) -> str | None:
    """How a result failed, as the `calls` view judges it."""
    if event["kind"] != "observation":
        return None
    if event.get("error"):
        return "error"
    return TIMED_OUT if observed_timeout(event, event.get("meta") or {}) else None


def gist(call: Json) -> str:
    """A call in a line: its tool, and the argument that tells most."""
    named = named_arguments(call.get("args"))
    first = next((named[name] for name in (*_CAPTIONS, *named) if name in named), "")
    if _DEEP_PATH.fullmatch(first):  # Paths differ at their ends.
        first = "/".join(["…", *first.split("/")[-2:]])
    return " ".join(f"{call['tool']} {first[:_GIST].removeprefix(call['tool'])}".split())


def tags_of(note: Json) -> dict[str, str]:
    """The labels that fit on a line, less those that are only bookkeeping."""
    texts = {name: as_label(value) for name, value in _labels(note).items()}
    return {k: text for k, text in texts.items() if k not in (PLAN, SUBAGENT) and len(text) <= _TAG}


def outcome_at(head: Json, events: Iterable[Json]) -> Json | None:
    """The latest revision of the outcome that ends a path at this event."""
    found = (e for e in events if e["kind"] == "outcome" and e["parent"] == head["id"])
    return max(found, key=lambda outcome: (outcome["revision"], outcome["id"]), default=None)


def _plans_together(notes: Iterable[Entry]) -> list[Entry]:
    """A sample grows in batches, each with an annotation. One fold holds them all."""
    found: list[Entry] = []
    first = None
    for note in notes:
        if list(_labels(note.event)) != [PLAN] or note.facts or note.bookkeeping[0][1].found:
            found.append(note)
        elif first:
            first.bookkeeping += note.bookkeeping
        else:
            found.append(first := note)
    return found


def _origin(record: Json) -> Iterator[str]:
    """What an intervention's record says of who chose it, and of what it knew."""
    if isinstance(value := record.get("value"), int | float) and "mechanism" in record:
        yield f"the monitor chose {record['mechanism']}, predicting {signed(value, 3)}"
    if record.get("saw") == "workspace":
        yield "it saw the workspace"


def _labels(note: Json) -> Json:
    labels = note.get("labels")
    return labels if isinstance(labels, dict) else {}


def _add_fault(entry: Entry, layout: Layout) -> None:
    """Why a draw has no score."""
    if (fault := fault_of(entry.event)) is None:
        return
    entry.failed = entry.event["score"] is None
    message, texts = differing_texts(fault, entry.event)
    entry.blocks.append(layout.text(message))
    if texts:
        logged, replayed = texts
        rows: dict[str | None, Text] = {
            "the log": layout.text(logged, code=True, against=replayed),
            "the replay": layout.text(replayed, code=True, against=logged),
        }
        entry.arguments = list(rows.items())


def _length(value: object) -> int:
    return len(value if isinstance(value, str) else str(value))


def _parts(value: object) -> int:
    """Each part or argument is cut to the limit by itself."""
    return len(value) if isinstance(value, list | dict) else 1
