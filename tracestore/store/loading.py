"""Store one file's events, which may interleave and may come before their parents."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tracestore.errors import BadReferenceError, InputError, NameTakenError
from tracestore.schema.drafts import Draft, draft
from tracestore.schema.kinds import NOTES, OPENINGS
from tracestore.schema.references import Place
from tracestore.schema.transcript import Transcript
from tracestore.store.branches import rank
from tracestore.store.drafting import drafted
from tracestore.store.erasing import mark_erased
from tracestore.store.placing import Placer
from tracestore.store.reading import Line
from tracestore.store.rows import Row
from tracestore.store.splicing import Splicer
from tracestore.store.writing import Writer

_BATCH_EVENTS = 8000


@dataclass
class Loaded:
    """What a file did to the store. `branches` counts every new branch, runs included."""

    runs: int = 0
    branches: int = 0
    added: int = 0
    present: int = 0
    skipped_links: int = 0


class NotYet(Exception):
    """The item needs lines that may still come, of this branch if it is known."""

    def __init__(self, branch: str | None = None) -> None:
        self.branch = branch


class _Held(NamedTuple):
    item: Draft | Transcript
    line: int
    optional: bool = False


class Loader(Placer):
    """Gives each branch from its opening event, and holds back what cannot be placed yet."""

    prefix = ""

    def __init__(
        self,
        writer: Writer,
        *,
        rescore: bool = False,
        infer_forks: bool = False,
        on_bad: Callable[[InputError], None] | None = None,
    ) -> None:
        super().__init__(writer)
        self.splicer = Splicer(writer, self.prefix, infer=infer_forks)
        self._draft: Callable[[Any], Draft] = draft
        self._rescore, self._on_bad = rescore, on_bad
        self._outcomes: dict[str, int] = {}
        self._outranked: dict[str, tuple[Draft, Row]] = {}
        self._waiting: dict[str, list[_Held]] = {}
        self._needs: dict[str, str | None] = {}
        self._late_notes: list[_Held] = []
        self._broken: set[str] = set()
        self._located: dict[tuple[Place, bool], Row] = {}
        self._ended = self._last_try = False
        self._placed = self._skipped_links = 0

    def load(self, items: Iterable[Any], line: Callable[[], int]) -> Loaded:
        before = self.writer.position
        self._add_all(items, line)
        self._ended = True
        while self._waiting:
            self._release_waiting()
        self._last_try = True
        for held in self._late_notes:
            self._offer(*held)
        self._restore_outranked()
        self.writer.flush()
        added, opened = self.writer.position - before, self.opened
        present = max(self._placed - added, 0)  # The writer may add erasures of its own.
        return Loaded(opened["run"], opened.total(), added, present, self._skipped_links)

    def _add_all(self, items: Iterable[Any], line: Callable[[], int]) -> None:
        for batch in drafted(items, line, self._draft):
            for item, number in batch:
                if type(item) is Draft:
                    self._offer(self._counted(item), number)
                else:
                    self._add(item, number)

    def _add(self, item: Any, line: int) -> None:
        try:
            if type(item) is Transcript:
                self._offer(item, line)
            elif type(item) is dict and "optional" in item and item.get("kind") == "annotation":
                link = {key: value for key, value in item.items() if key != "optional"}
                self._late_notes.append(_Held(self._draft(link), line, bool(item["optional"])))
            else:
                self._offer(self._counted(self._draft(item)), line)
        except InputError as error:
            if type(item) is dict and item.get("kind") in tuple(OPENINGS):
                self._broken.add(f"{self.prefix}{item.get('branch')}")
            self._refuse(error, line)

    def _counted(self, event: Draft) -> Draft:
        """Count outcomes as they are read, since they may be placed in another order."""
        name = event.branch
        if event.kind == "outcome":
            event.place = self._outcomes.get(name, 0)
            self._outcomes[name] = event.place + 1
        elif event.kind in OPENINGS and (name in self.cursors or name in self._waiting):
            self._outcomes.pop(name, None)  # The file gives the branch once more.
        return event

    def _offer(self, item: Draft | Transcript, line: int, optional: bool = False) -> None:
        name = item.branch if isinstance(item, Draft) else self.splicer.name(item)
        if name in self._waiting:
            self._waiting[name].append(_Held(item, line))
            return
        try:
            if isinstance(item, Transcript):
                self._add_transcript(item, line)
                return
            if item.kind in OPENINGS:
                self._broken.discard(name)
            elif name in self._broken:
                raise InputError(f"skipped with the earlier line of branch {name!r}.")
            self.place(item)
        except NotYet as missing:
            self._hold(name, _Held(item, line), missing.branch)
        except InputError as error:
            if optional and isinstance(error, BadReferenceError):
                self._skipped_links += 1
                return
            opens = isinstance(item, Transcript) or item.kind in OPENINGS
            if opens or isinstance(error, NameTakenError):
                self._broken.add(name)  # Its other lines must not land on someone else's branch.
            self._refuse(error, line)
        else:
            self._placed += 1
            if not self._placed % _BATCH_EVENTS or self.writer.is_full:
                self.writer.release()
                self._located.clear()

    def _add_transcript(self, transcript: Transcript, line: int) -> None:
        self._add_all(self._splice(transcript), lambda: line)

    def _splice(self, transcript: Transcript) -> list[dict[str, Any]]:
        if transcript.parent is not None:
            parent = self.prefix + transcript.parent
            if not self._last_try and (parent in self._waiting or not self.writer.line(parent)):
                raise NotYet(parent)
        if not self.writer.erased:
            return self.splicer.splice(transcript)
        marked = [mark_erased(event, self.writer.erased) for event in transcript.events]
        spliced = self.splicer.splice(replace(transcript, events=marked))
        return [{key: event[key] for key in event if key != "erased"} for event in spliced]

    def _hold(self, name: str, held: _Held, needs: str | None) -> None:
        # A note must not hold up its branch: it may well be waiting for that branch to end.
        if isinstance(held.item, Draft) and held.item.kind in NOTES:
            self._late_notes.append(held)
        else:
            self._waiting[name], self._needs[name] = [held], needs

    def _release_waiting(self) -> None:
        """Try each waiting branch after the one it needs. If none moves, one is at fault."""
        before = sum(map(len, self._waiting.values())) - self._placed
        tried: set[str] = set()
        for name in list(self._waiting):
            for link in reversed(self._chain(name, tried)):
                tried.add(link)
                for held in self._waiting.pop(link):
                    self._offer(*held)
        if not self._waiting or sum(map(len, self._waiting.values())) - self._placed < before:
            return
        earliest = min(self._waiting, key=lambda name: self._waiting[name][0].line)
        chain = self._chain(earliest, set())
        culprit, needed = chain[-1], self._needs[chain[-1]]
        first, *rest = self._waiting.pop(culprit)
        if needed in chain:
            self._broken.add(culprit)
            loop = " -> ".join([*chain[chain.index(needed) :], needed])
            problem = f"these branches form a cycle: {loop}. Have one of them start from a run."
            self._refuse(InputError(problem), first.line)
        else:
            self._last_try = True
            self._offer(*first)
            self._last_try = False
        for held in rest:
            self._offer(*held)

    def _chain(self, name: str | None, tried: set[str]) -> list[str]:
        chain: dict[str, None] = {}
        while name is not None and name in self._waiting and not (name in chain or name in tried):
            chain[name] = None
            name = self._needs[name]
        return list(chain)

    def _refuse(self, error: InputError, line: int) -> None:
        error.line = error.line or line or None
        if self._on_bad is None:
            raise error
        self._on_bad(error)

    def _line(self, event: Draft) -> Line:
        if event.kind in NOTES and not self._last_try and not self.writer.line(event.branch):
            raise NotYet
        return super()._line(event)

    def _start(self, line: Line, event: Draft) -> Row:
        head = super()._start(line, event)
        if event.kind != "outcome":
            raise InputError(
                f"branch {event.branch!r} does not open in this file. Put its opening line first, "
                f'or go on from its head by adding "parent": "{head.id.hex()[:12]}" to this line.'
            )
        return head

    def _number_outcome(self, line: Line, event: Draft, parent: Row) -> Row | None:
        if self._rescore and event.claimed_id is None:
            return self._number_rescored(line, event, parent)
        if event.branch not in self.cursors and event.claimed_parent is None:
            for held in self._equal_outcomes(line, event):
                if event.revision in (None, rank(held)[0]):
                    return held
        if event.revision is None and event.place:
            event.set("revision", event.place)
        return None

    def _number_rescored(self, line: Line, event: Draft, parent: Row) -> Row | None:
        """An outcome that the branch holds is stored again only if it is the file's last word."""
        self._outranked.pop(event.branch, None)
        equal = [row for row in self._equal_outcomes(line, event) if row.parent == parent.position]
        if not equal:
            return self._number_last(line, event, parent)
        if all(row.position != line.state.outcome for row in equal):
            self._outranked[event.branch] = event, parent
        return equal[0]

    def _restore_outranked(self) -> None:
        for event, parent in self._outranked.values():
            line = self._line(event)
            if not self._number_last(line, event, parent):
                self.writer.note(line, event, self._identify(event, parent), parent)

    def _locate(self, place: Place, call_itself: bool) -> tuple[Row, bool]:
        if row := self._located.get((place, call_itself)):
            return row, False
        if self._last_try:
            return super()._locate(place, call_itself)
        if not self.writer.line(place.branch):
            raise NotYet(place.branch)
        complete = self._ended and place.branch not in self._waiting
        try:
            row, may_move = super()._locate(place, call_itself)
        except BadReferenceError:
            if complete:
                raise
            raise NotYet(place.branch) from None
        if not may_move:
            self._located[place, call_itself] = row
        elif not complete:
            raise NotYet(place.branch)
        return row, may_move

    def _find(self, reference: str) -> Row:
        try:
            return super()._find(reference)
        except BadReferenceError:
            if self._last_try:
                raise
            raise NotYet from None
