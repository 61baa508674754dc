"""Has one file's events stored in one transaction, fitted to what the store holds of it."""

import os
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

from tracestore.errors import InputError, NameTakenError, warn
from tracestore.ingest.io.json_values import SKIP_HINT
from tracestore.ingest.io.stream import STDIN
from tracestore.ingest.logfile import LogFile, ReaderError
from tracestore.ingest.options import Options
from tracestore.ingest.reading import PreparedReading, Reading
from tracestore.ingest.reconcile.history import History
from tracestore.ingest.reconcile.reconciler import Findings, Placed, Reconciler
from tracestore.ingest.registry import UnreadError
from tracestore.ingest.report import FileReport
from tracestore.ingest.secrets import Redactor
from tracestore.log import bulk
from tracestore.log.eventlog import EventLog
from tracestore.log.writer import Writer
from tracestore.schema.kinds import Json
from tracestore.schema.transcript import Transcript
from tracestore.text import and_more

_OPENINGS_CHECKED = 64


class StoredOtherwise(Exception):
    """The store may hold another reading of this file, though no name is in conflict."""


class Import:
    """One attempt to store one file."""

    def __init__(
        self,
        log: EventLog,
        file: LogFile,
        options: Options,
        prepared: PreparedReading | None = None,
        *,
        may_defer: bool = False,
    ) -> None:
        """With `may_defer` a missing parent fails it even under `skip_bad`: it may yet arrive.

        A `prepared` reading cannot be compared with stored runs, so any conflict fails it.
        """
        self._log, self._file, self._options, self._may_defer = log, file, options, may_defer
        self._reading = prepared or Reading(file, options)
        self._is_native, self._is_prepared = file.format.name == "native", prepared is not None
        if prepared:
            file.source.notes = prepared.notes
        self._findings = Findings()
        self._opened: deque[tuple[str, str]] = deque(maxlen=_OPENINGS_CHECKED)
        self.links: list[Json] = []
        """Annotations on events of other files, if some of those are not stored yet."""

    def run(self) -> FileReport:
        try:
            counts = self._store()
        except UnreadError as refusal:
            return self._misread_before(refusal)
        except ReaderError:
            if not (self._options.skip_bad and self._file.leave_out_unreadable()):
                raise
            counts = self._store()
        file = self._file
        for error in counts.refused:
            error.file = file.name
        bad = [
            InputError(problem.removesuffix(SKIP_HINT).rstrip(), file.name, line)
            for line, problem in file.source.notes.bad_lines
        ]
        bad = sorted(bad + counts.refused, key=lambda error: error.line or 0)
        if bad and not (counts.added or counts.present or self._findings.left_events):
            raise bad[0]
        if counts.skipped_links:
            self.links += self._reading.links
        of_new_runs = file.source.notes.if_new_runs if counts.runs else None
        remarks = self._reading.remarks() if counts.added else []
        for remark in filter(None, [of_new_runs, *remarks, self._reading.exposure()]):
            warn(f"{file.name}: {remark}")
        findings, prefix = self._findings, self._options.prefix
        outdated = [prefix + name for name in findings.outdated]
        replaced = [prefix + name for name in findings.replaced]
        return FileReport(
            file.name,
            file.format.name,
            counts.runs,
            counts.branches,
            counts.added,
            counts.present + findings.left_events,
            self._reading.masked,
            file.source.notes.unknown_types,
            bad,
            file.source.notes.unplaced,
            outdated,
            replaced,
        )

    def _misread_before(self, refusal: UnreadError) -> FileReport:
        """A file that is refused today is no fault if an earlier release has stored it."""
        file, prefix = self._file, self._options.prefix
        names = [*file.former_names()] or [name for _, name in self._opened]
        with self._log.writer() as writer:
            history = History(writer, prefix, None)
            stored = [branch for branch in map(history.stored, names) if branch]
            old = [each for each in stored if history.is_from_earlier_release(each.state.branch)]
        if not old:
            raise refusal
        if outdated := [branch.name for branch in old if not branch.state.hidden]:
            warn(
                f"{file.name}: this is {refusal.summary}. An earlier release stored it with gaps, "
                f"as {and_more(outdated)}. `tracestore retract` hides that."
            )
        return FileReport(file.name, file.format.name)

    def _store(self) -> bulk.Loaded:
        try:
            return self._load(comparing=False)
        except (NameTakenError, StoredOtherwise):
            if self._is_native or self._is_prepared:
                raise
        return self._load(comparing=True)

    def _load(self, *, comparing: bool) -> bulk.Loaded:
        file, options, native = self._file, self._options, self._is_native
        loading = bulk.LoadOptions(
            options.prefix,
            options.rescore,
            options.infer_forks,
            rewritten=self._reading.keeps_originals,
            skip_bad=options.skip_bad,
            needs_names=not (native or comparing),
            needs_parents=self._may_defer,
        )
        try:
            reconciled = partial(self._reconciled, comparing=comparing)
            return bulk.load(self._log, self._reading.entries if native else reconciled, loading)
        except InputError as error:
            error.file = file.name
            final = native or comparing
            if (
                final
                and isinstance(error, NameTakenError)
                and (name := file.opens_twice(error.line))
            ):
                error.problem = (
                    f"the name {name!r} is taken by different events earlier in this file. Give "
                    "each run its own ID, or split the file and ingest one part with --prefix."
                )
            raise

    def _reconciled(self, writer: Writer, *, comparing: bool) -> Iterator[bulk.Entry]:
        file, opened = self._file, self._opened
        path = None if str(file.source.path) == STDIN else os.path.realpath(file.name)
        history = History(writer, self._options.prefix, path)
        reconciler = Reconciler(history, file, self._options, self._masked)
        self._findings = reconciler.findings
        items: Iterator[Placed] = ((item, line) for item, line, _ in self._reading.entries(writer))
        if comparing:
            items = reconciler.conflicts(items)
        elif history.may_be_saved_again:
            if self._is_prepared:
                raise StoredOtherwise
            items = reconciler.later_saves(items)
        opened.clear()
        for item, line in items:
            first = item.events[0] if type(item) is Transcript else item
            if type(first) is dict and first.get("kind") in ("run", "continuation"):
                opened.append((first["kind"], str(first.get("branch"))))
            yield item, line, None
        notes = file.source.notes
        versioned = any(history.has_other_version(name) for _, name in opened)
        if not comparing and (versioned or any(map(history.is_visible, notes.former_names))):
            raise StoredOtherwise
        runs = [name for kind, name in opened if kind == "run"]
        history.record_runs(runs, by_content=bool(notes.content_names))

    def _masked(self, record: Any) -> Any:
        if self._options.redact is None:
            return record
        return Redactor(self._options.redact).event({"kind": "annotation", "meta": {"": record}})
