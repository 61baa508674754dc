"""Decide where each event goes, and whether the log has it already."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from tracestore.errors import BadReferenceError, ConflictError, InputError, NameTakenError
from tracestore.schema.drafts import Draft, draft
from tracestore.schema.kinds import CODES, NOTES, OPENINGS
from tracestore.schema.references import Place, check_name, looks_like_id, parse_place
from tracestore.store.branches import rank
from tracestore.store.reading import Line
from tracestore.store.resolving import find_event, locate, locate_call, require_line, resolve
from tracestore.store.rows import ORIGIN, Row
from tracestore.store.writing import Writer


class Placer:
    """Continues each branch from its head, and resolves references at once.

    A cursor follows each branch's events. While it is behind the head, events are compared with
    the stored ones rather than added, which makes every write safe to repeat.
    """

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.cursors: dict[str, int] = {}
        self.opened: Counter[str] = Counter()
        self.ties: list[str] = []

    def place(self, event: Draft) -> Row:
        if event.kind in OPENINGS:
            return self._open(event)
        line = self.writer.lines.get(event.branch) or self._line(event)
        if event.kind in NOTES:
            return self._note(line, event)
        parent = self._parent(line, event)
        id = self._identify(event, parent)
        if parent.depth == line.state.depth:
            row = self.writer.extend(line, event, id, parent)
        elif (row := self.writer.row_at(line, parent.depth + 1)).id != id:
            raise _taken(event, row)
        self.cursors[event.branch] = row.depth
        return row

    def _open(self, event: Draft) -> Row:
        check_name(event.branch)
        fork = ORIGIN if event.link is None else self._resolve(event.link)
        if fork.is_note:
            raise InputError(
                f"{event.link} is an {fork.kind_name}, which nothing can follow. "
                "Continue from the event that it describes."
            )
        if (spawner := event.fields.get("spawned_by")) is not None:
            event.set("spawned_by", self._resolve(spawner, call_itself=True).id.hex())
        self._check_parent(event, fork)
        id = self._identify(event, fork)
        if (line := self.writer.line(event.branch)) is None:
            row = self.writer.open(event, id, fork)
            self.opened[event.kind] += 1
        else:
            self.writer.read_ahead(line.state.branch)
            if (row := self.writer.row_at(line, line.state.start)).id != id:
                raise _taken(event, row)
        self.cursors[event.branch] = row.depth
        return row

    def _note(self, line: Line, event: Draft) -> Row:
        held = None
        if event.kind == "outcome":
            parent = self._parent(line, event)
            held = self._number_outcome(line, event, parent)
        elif event.link is None:
            parent = self.writer.row_at(line, line.state.start)
            held = self._number_retraction(line, event, parent)
        else:
            parent = self._resolve(event.link)
        if held:
            return held
        self._check_parent(event, parent)
        id = self._identify(event, parent)
        if held := self.writer.held_note(id, parent):
            return held
        at_head = event.kind == "outcome" and parent.position == line.state.head
        rival = line.state.outcome if at_head else None
        row = self.writer.note(line, event, id, parent)
        if rival and rank(self.writer.row(rival))[0] == rank(row)[0]:
            self.ties.append(event.branch)
        return row

    def _number_outcome(self, line: Line, event: Draft, parent: Row) -> Row | None:
        """Give the outcome its revision, or return the stored one that makes it needless."""
        return self._number_last(line, event, parent) if event.revision is None else None

    def _number_last(self, line: Line, event: Draft, parent: Row) -> Row | None:
        for held in self._equal_outcomes(line, event):
            outdated = parent.position != line.state.head and held.parent == parent.position
            if outdated or (held.position == line.state.outcome and held.parent == parent.position):
                return held
        event.set("revision", max(event.revision or 0, line.state.next_revision))
        return None

    def _equal_outcomes(self, line: Line, event: Draft) -> list[Row]:
        """The branch's outcomes that differ from this one at most in parent and revision."""
        stored = self.writer.notes(line, CODES["outcome"]) if line.state.next_revision else []
        equal = []
        for held in stored:
            event.set("revision", rank(held)[0])
            if event.id_under(self.writer.row(held.parent).id) == held.id:
                equal.append(held)
        event.set("revision", event.revision or 0)
        return equal

    def _number_retraction(self, line: Line, event: Draft, opening: Row) -> Row | None:
        if event.revision is not None or not line.state.retraction:
            return None
        last = self.writer.row(line.state.retraction)
        event.set("revision", rank(last)[0])
        if event.id_under(opening.id) == last.id:
            return last
        event.set("revision", rank(last)[0] + 1)
        return None

    def _line(self, event: Draft) -> Line:
        if line := self.writer.line(event.branch):
            return line
        raise BadReferenceError(
            f"branch {event.branch!r} was never opened. "
            "Start it with a `run` or a `continuation` event."
        )

    def _parent(self, line: Line, event: Draft) -> Row:
        depth = self.cursors.get(event.branch)
        if event.claimed_parent is None:
            return self._start(line, event) if depth is None else self.writer.row_at(line, depth)
        row = self.writer.row_at(line, line.state.depth if depth is None else depth)
        if row.id.hex() != event.claimed_parent:
            row = self._find(event.claimed_parent)
        if row.is_note or row.branch != line.state.branch:
            raise InputError(
                f"`parent` {event.claimed_parent[:12]} is not on branch {event.branch!r}. "
                "To start a branch after it, write a `continuation`."
            )
        return row

    def _start(self, line: Line, event: Draft) -> Row:
        """The parent of a branch's first event here, when the event names none."""
        return self.writer.row_at(line, line.state.depth)

    def _check_parent(self, event: Draft, parent: Row) -> None:
        claimed = event.claimed_parent
        if claimed and claimed != parent.id.hex() and self._find(claimed).id != parent.id:
            raise InputError(f"`parent` is not the event that this {event.kind} follows. Omit it.")

    def _identify(self, event: Draft, parent: Row) -> bytes:
        id = event.id_under(parent.id)
        if event.claimed_id is not None and event.claimed_id != id.hex():
            raise InputError(
                f"`id` says {event.claimed_id[:12]!r}, but the event hashes to {id.hex()[:12]}, so "
                "it was changed after its export. Restore it; an ID of your own belongs in `meta`."
            )
        return id

    def _resolve(self, reference: str, *, call_itself: bool = False) -> Row:
        place = parse_place(reference)
        if place is None:
            return self._find(reference)
        return self._locate(place, call_itself and place.unit == "c")[0]

    def _locate(self, place: Place, call_itself: bool) -> tuple[Row, bool]:
        line = require_line(self.writer, place.branch)
        end = self.cursors.get(place.branch, line.state.depth)
        if call_itself:
            return locate_call(self.writer, line, place, end), False
        return locate(self.writer, line, place, end)

    def _find(self, reference: str) -> Row:
        if not looks_like_id(reference):
            raise InputError(
                f"{reference!r} is neither an event ID nor an @ form. A bare branch will not do "
                f"inside an event, since its head moves: write {reference}@STEP."
            )
        return find_event(self.writer, reference)


def append(placer: Placer, events: Iterable[Any], heads: Mapping[str, str]) -> list[Row]:
    """Place events, provided that each branch in `heads` is at that event or holds them all."""
    writer, conflict = placer.writer, None
    for name, reference in heads.items():
        line = require_line(writer, name)
        actual = writer.row_at(line, line.state.depth)
        expected = actual if reference == actual.id.hex() else resolve(writer, reference)
        if expected.position != actual.position:
            conflict = ConflictError(name, expected.id.hex(), actual.id.hex())
            if expected.is_note or expected.branch != line.state.branch:
                raise conflict
            placer.cursors[name] = expected.depth
    before, rows = writer.position, []
    for number, event in enumerate(events, 1):
        try:
            rows.append(placer.place(draft(event)))
        except InputError as error:
            error.file = f"event {number}"
            raise conflict or error from None
    if conflict and (writer.position > before or not rows):
        raise conflict
    writer.flush()
    return rows


def _taken(event: Draft, stored: Row) -> NameTakenError:
    return NameTakenError(
        f"the name {event.branch!r} is taken by different events: the store has "
        f"{stored.kind_name} {stored.id.hex()[:12]} here. To keep both, ingest with --prefix P, "
        "which puts P before every name."
    )
