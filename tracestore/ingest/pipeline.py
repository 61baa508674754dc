"""The path of an ingest, from the paths that a user names down to `log.bulk.load`.

A `Batch` opens each file, detects its format, and hands it to an `Import`.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from tracestore.errors import BadReferenceError, InputError, warn
from tracestore.ingest.file_import import Import, StoredOtherwise
from tracestore.ingest.gaps import warn_of_gaps
from tracestore.ingest.io.archives import NAMED_AS_ARCHIVE, Allowance, OverLimitError
from tracestore.ingest.io.layout import Layout
from tracestore.ingest.logfile import ARCHIVE, LogFile, open_lines, open_log
from tracestore.ingest.members import unpacked
from tracestore.ingest.options import Options
from tracestore.ingest.paths import Found, checked_paths, find_sources
from tracestore.ingest.pool import Pool
from tracestore.ingest.registry import UnknownFormatError
from tracestore.ingest.report import FileReport, IngestError, IngestReport
from tracestore.ingest.unchanged import Unchanged
from tracestore.log import bulk
from tracestore.log.eventlog import EventLog
from tracestore.schema.kinds import Json

OnProgress = Callable[[str, float], None]
"""Is told the file being read, and the share of all bytes that is done."""


def ingest(
    log: EventLog,
    paths: Sequence[str | os.PathLike[str]],
    options: Options,
    progress: OnProgress | None = None,
) -> IngestReport:
    names = checked_paths(paths, urls=True)
    files = find_sources(names, log.database.path, singly=options.has_own_reader)
    report = Batch(log, files, options, progress).run()
    if report.added:
        log.database.after_bulk_load()
    if not report.files and not report.errors and any(map(os.path.isdir, names)):
        problem = "no log was found. Check the path, or name the logs' format with --from."
        report.errors.append(InputError(problem, ", ".join(filter(os.path.isdir, names))))
    if report.errors:
        raise IngestError(report)
    return report


class Batch:
    """One pass over some files. A broken file is reported, and does not stop the others."""

    def __init__(
        self,
        log: EventLog,
        files: Sequence[Found],
        options: Options,
        progress: OnProgress | None = None,
        allowance: Allowance | None = None,
    ) -> None:
        """`allowance` is that of the archive which the files came from."""
        self._allowance = allowance
        self._log, self._files, self._options, self._progress = log, files, options, progress
        self._total = sum(file.size or 1 for file in files)
        self._done = 0
        self._streams: dict[Found, LogFile] = {}
        self._cleanup = ExitStack()
        self._links: list[tuple[Found, FileReport, list[Json]]] = []
        self._unchanged = Unchanged(log, files, options)
        self._pool = Pool([file for file in files if not self._unchanged.report(file)], options)
        self.report = IngestReport()
        self.waiting: set[Found] = set()
        """Files that name events which are not stored yet."""
        self.unsettled: set[Found] = set()
        """Files whose reader warned, and so may have held back an unfinished reply."""

    def run(self) -> IngestReport:
        with self._pool, self._cleanup:
            left = list(self._files)
            while len(left) > 1:
                stored = len(self.report.files)
                # Turning round each time settles a chain of files in either order in two passes.
                left = [file for file in left if not self._settle(file, may_defer=True)][::-1]
                if len(self.report.files) == stored:
                    break
            for file in sorted(left, key=lambda file: file.path):
                self._settle(file, may_defer=False)
            for file, skipped in self._unchanged.take_related().items():
                self.report.files.remove(skipped)
                self._done -= file.size or 1
                self._settle(file, may_defer=False)
        self._link()
        self._unchanged.save()
        if not self._allowance:
            warn_of_gaps(self.report.files)
        return self.report

    def _settle(self, file: Found, *, may_defer: bool) -> bool:
        """Store, skip or refuse a file; or, if `may_defer`, leave one whose parent is missing."""
        try:
            if file.passed_over:
                self.report.skipped[file.path] = file.passed_over
            elif stored := self._unchanged.report(file):
                self.report.files.append(stored)
            elif not self._import_prepared(file):
                with ExitStack() as cleanup:
                    self._import(file, self._open(file, cleanup), may_defer)
        except InputError as error:
            if isinstance(error, OverLimitError) and self._allowance:
                raise
            if isinstance(error, BadReferenceError):
                if may_defer:
                    return False
                self.waiting.add(file)
            if isinstance(error, UnknownFormatError) and not file.named:
                self.report.skipped[file.path] = error.summary
            else:
                self.report.errors.append(error)
        self._done += file.size or 1
        self._show(file, 0.0)
        return True

    def _import_prepared(self, file: Found) -> bool:
        """False if no worker read the file or its reading did not fit, and nothing was stored."""
        if prepared := self._pool.take(file):
            options = replace(self._options, skip_bad=False)
            with (
                open_log(file.path, prepared.format) as opened,
                suppress(InputError, StoredOtherwise),
            ):
                self._store(file, opened, Import(self._log, opened, options, prepared))
                return True
        return False

    def _open(self, file: Found, cleanup: ExitStack) -> LogFile:
        self._show(file, 0.0)
        if file in self._streams:
            return self._streams[file]
        format, skip_bad = self._options.format, self._options.skip_bad
        opening = open_log(
            file.unpacked or file.path,
            format,
            skip_bad=skip_bad,
            name=file.path,
            allowance=self._allowance,
        )
        if file.native_lines:
            opening = open_lines(file.path, file.native_lines())
        if file.rereadable:
            return cleanup.enter_context(opening)
        return self._streams.setdefault(file, self._cleanup.enter_context(opening))

    def _import(self, file: Found, opened: LogFile, may_defer: bool) -> None:
        options = self._options
        if opened.format is ARCHIVE:
            self._unpack(file, opened)
            return
        if opened.source.layout is Layout.EMPTY:
            if file.named:
                warn(f"{opened.name} is empty")
            self.report.skipped[opened.name] = "empty"
            return
        # A folder holds other files too, even when the format of its logs is named.
        stranger = opened.mismatch()
        if stranger and opened.is_built_in and opened.is_hollow():
            problem = (
                f"nothing in it reads as {opened.format.name}. Leave out --from, or correct it."
            )
            raise InputError(problem, opened.name) if file.named else stranger
        if file.named:
            stranger = None
        if stranger:
            opened.source.skip_bad, options = False, replace(options, skip_bad=False)
        if self._progress:
            opened.source.content.on_progress = lambda share: self._show(file, share)
        try:
            self._store(file, opened, Import(self._log, opened, options, may_defer=may_defer))
        except InputError:
            if stranger:
                raise stranger from None
            raise

    def _store(self, file: Found, opened: LogFile, attempt: Import) -> None:
        stored = attempt.run()
        self.report.files.append(stored)
        if attempt.links:
            self._links.append((file, stored, attempt.links))
        elif opened.is_built_in:
            self._unchanged.note(file, stored, opened.source.notes)
        if opened.source.notes.warnings:
            self.unsettled.add(file)

    def _unpack(self, file: Found, opened: LogFile) -> None:
        if not file.named and not NAMED_AS_ARCHIVE.search(file.path):
            self.report.skipped[file.path] = "an archive that is read only if you name it"
            return
        allowance = self._allowance or Allowance(file.size or opened.source.content.size)
        with unpacked(opened, allowance) as members:
            inner = Batch(self._log, members, self._options, allowance=allowance)
            try:
                found = inner.run()
            finally:
                self.report.files += inner.report.files
                self.report.skipped |= inner.report.skipped
                self.report.errors += inner.report.errors
        if file.named and not (found.files or found.errors):
            problem = "no log was found in it. Name the logs' format with --from."
            raise InputError(problem, opened.name)

    def _link(self) -> None:
        for file, stored, links in self._links:
            if stored is self.report.files[-1]:
                self.waiting.add(file)
                continue
            try:
                entries = [(link, 0, None) for link in links]
                counts = bulk.load(self._log, entries, bulk.LoadOptions(self._options.prefix))
            except InputError as error:
                error.file = stored.path
                self.report.errors.append(error)
            else:
                stored.added += counts.added
                if counts.skipped_links:
                    self.waiting.add(file)

    def _show(self, file: Found, share: float) -> None:
        if self._progress:
            self._progress(file.path, (self._done + share * file.size) / self._total)
