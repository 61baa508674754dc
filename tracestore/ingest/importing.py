"""Takes one open log through labelling and redaction into whatever stores it."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from tracestore.errors import BadReferenceError, InputError, NameTakenError, TracestoreWarning
from tracestore.ingest import limits
from tracestore.ingest.assistant import assisting
from tracestore.ingest.credentials import first_credential
from tracestore.ingest.format import Format, Item
from tracestore.ingest.labelling import Labeller, checked_labels
from tracestore.ingest.log import Log, ReaderError
from tracestore.ingest.parsing import SKIP_HINT
from tracestore.ingest.redaction import Redactor
from tracestore.ingest.registry import find_format
from tracestore.ingest.report import FileReport
from tracestore.ingest.sampling import Layout
from tracestore.schema.references import check_name
from tracestore.schema.transcript import Transcript

Event = dict[str, Any]


class Counts(Protocol):
    runs: int
    branches: int
    added: int
    present: int
    skipped_links: int


class Load(Protocol):
    """Stores one file's items, whole or not at all."""

    def __call__(
        self,
        items: Iterable[Item],
        *,
        line: Callable[[], int],
        on_bad: Callable[[InputError], None] | None,
        rewrite: Callable[[Event], Event] | None,
        before_commit: Callable[[], None] | None = None,
    ) -> Counts: ...


@dataclass(frozen=True)
class Options:
    format: Format | None = None
    skip_bad: bool = False
    labels: Mapping[str, str | int] = field(default_factory=dict)
    redact: Sequence[str] | None = None
    """The user's own patterns; None to mask nothing at all."""
    prefix: str = ""
    rescore: bool = False
    infer_forks: bool = False

    @classmethod
    def checked(
        cls,
        format: str | Format | None = None,
        prefix: str = "",
        labels: Mapping[str, str | int] | None = None,
        redact: bool | str | Sequence[str] = False,
        **switches: bool,
    ) -> Self:
        """Options as users give them. A fault in one shows before any file is read."""
        if prefix:
            check_name(prefix)
        patterns = None
        if redact is not False:
            patterns = () if redact is True else (redact,) if isinstance(redact, str) else redact
            Redactor(patterns)
        found = find_format(format) if isinstance(format, str) else format
        labels = checked_labels(labels or {})
        return cls(found, labels=labels, redact=patterns, prefix=prefix, **switches)


class Import:
    """One attempt to store one log."""

    def __init__(self, log: Log, load: Load, options: Options, *, patient: bool = False) -> None:
        """A `patient` import fails on a missing parent even with `skip_bad`: it may yet arrive."""
        self._log, self._load, self._options, self._patient = log, load, options, patient
        self._labeller = Labeller(options.labels, log.format.name) if options.labels else None
        self._redactor = None if options.redact is None else Redactor(options.redact)
        self._bad: list[InputError] = []
        self._notes: dict[str, None] = {}
        self._other_core = ThreadPoolExecutor(1)
        self._search: Future[str | None] | None = None
        self.links: list[Event] = []
        """Annotations on events of other files, if some of those are not stored yet."""

    def run(self) -> FileReport:
        with self._other_core:
            try:
                counts = self._store()
            except ReaderError:
                if not (self._options.skip_bad and self._log.leave_out_unreadable()):
                    raise
                counts = self._store()
        log = self._log
        bad = [
            InputError(problem.removesuffix(SKIP_HINT).rstrip(), log.name, line)
            for line, problem in log.source.bad_lines
        ]
        bad = sorted(bad + self._bad, key=lambda error: error.line or 0)
        if bad and not counts.added and not counts.present:
            raise bad[0]
        if not counts.skipped_links:
            self.links.clear()
        if counts.added:
            self._warn()
        return FileReport(
            log.name,
            log.format.name,
            counts.runs,
            counts.branches,
            counts.added,
            counts.present,
            self._redactor.masked if self._redactor else 0,
            dict(log.source.unknown_types.most_common()),
            bad,
        )

    def _store(self) -> Counts:
        self._bad.clear()
        self.links.clear()
        if self._redactor:
            self._redactor.masked = 0
        log, source = self._log, self._log.source
        rewrite = self._rewrite if self._labeller or self._redactor else None
        # Native lines may carry IDs, which the store must check before they are rewritten.
        native = log.format.name == "native"
        as_written = native and not (rewrite or self._options.prefix or self._options.skip_bad)
        try:
            with assisting(source) if as_written and log.is_built_in else nullcontext():
                return self._load(
                    log.items() if native else self._imported(rewrite),
                    line=lambda: source.line,
                    on_bad=self._skip if self._options.skip_bad else None,
                    rewrite=rewrite if native else None,
                    before_commit=self._start_search,
                )
        except InputError as error:
            error.file = log.name
            if isinstance(error, NameTakenError) and (name := log.opens_twice(error.line)):
                error.problem = (
                    f"the name {name!r} is taken by different events earlier in this file. Give "
                    "each run its own ID, or split the file and ingest one part with --prefix."
                )
            raise

    def _imported(self, rewrite: Callable[[Event], Event] | None) -> Iterator[Item]:
        for item in self._log.items():
            if isinstance(item, Transcript):
                if rewrite:
                    item = replace(item, events=[rewrite(event) for event in item.events])
            elif isinstance(item, dict):
                item = rewrite(item) if rewrite else item
                if item.get("optional"):
                    self.links.append(dict(item))
            yield item

    def _rewrite(self, event: Event) -> Event:
        if self._labeller:
            event = self._labeller.event(event)
        if self._redactor:
            event = self._redactor.event(event)
            opens = event.get("kind") in ("run", "continuation")
            if opens and self._redactor.matches(str(event.get("branch"))):
                note = "a branch's name matches a pattern, but names are not masked"
                self._notes[f"{note}. Rename it in the log."] = None
        return event

    def _skip(self, error: InputError) -> None:
        if self._patient and isinstance(error, BadReferenceError):
            raise error
        error.file = self._log.name
        self._bad.append(error)

    def _warn(self) -> None:
        notes = list(self._notes)
        for name, own in self._labeller.kept.items() if self._labeller else ():
            notes.append(f"the log gives its own {name} ({own!r}), which --set does not replace")
        if found := self._search.result() if self._search else self._credential():
            notes.append(
                f"{found}, and is stored as it is. To mask such values, ingest into a new store "
                "with --redact."
            )
        for note in notes:
            warnings.warn(f"{self._log.name}: {note}", TracestoreWarning, stacklevel=2)

    def _start_search(self) -> None:
        """A large commit waits for the disk about as long as the search for secrets takes."""
        source = self._log.source
        if source.layout is not Layout.BINARY and source.content.size > limits.MIB:
            with suppress(RuntimeError):  # No thread starts once the main one has ended.
                self._search = self._other_core.submit(self._credential)

    def _credential(self) -> str | None:
        source = self._log.source
        if self._redactor:
            return None
        if source.layout is Layout.BINARY:
            text = (ascii(item).encode() for item in self._log.items())
            found = first_credential(text)
            return found and f"a value looks like a secret ({found[0]})"
        if not (found := first_credential(source.content.utf8_blocks())):
            return None
        kind, offset = found
        return f"line {source.content.line_at(offset)} seems to hold a secret ({kind})"
