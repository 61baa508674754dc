"""Bringing logs, late scores and live runs into a store."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from tracestore.api.writing import Writing
from tracestore.errors import InputError
from tracestore.store.database import is_url

if TYPE_CHECKING:
    from tracestore.api.annotating import AnnotateReport
    from tracestore.api.recording import Recorder
    from tracestore.ingest import Format, IngestReport
    from tracestore.ingest.batch import Progress
    from tracestore.ingest.importing import Load, Options

StrPath = str | os.PathLike[str]


class Ingesting(Writing):
    def ingest(
        self,
        *paths: StrPath,
        format: "str | Format | None" = None,
        prefix: str = "",
        rescore: bool = False,
        infer_forks: bool = False,
        skip_bad: bool = False,
        labels: Mapping[str, str | int] | None = None,
        redact: bool | str | Sequence[str] = False,
        progress: "Progress | None" = None,
    ) -> "IngestReport":
        """Import files, folders, other stores, or `-` for standard input, each whole or not at all.

        `labels` gives runs a benchmark, agent, arm and so on. `redact` masks common credentials
        and, if it lists regular expressions, their matches too. `progress` is told the file being
        read and the share that is done. The other options are the command's flags. A broken file
        does not stop the others: `IngestError` is raised at the end, and carries the report.
        """
        from tracestore.api.merging import find_sources
        from tracestore.ingest.batch import Batch
        from tracestore.ingest.importing import Options
        from tracestore.ingest.report import IngestError

        names = _names(paths, urls=True)
        options = Options.checked(
            format,
            prefix,
            labels,
            redact,
            rescore=rescore,
            infer_forks=infer_forks,
            skip_bad=skip_bad,
        )
        sources = find_sources(names, self._database.path)
        report = Batch(sources, self._loader(options), options, progress).run()
        if report.added:
            self._loaded_in_bulk()
        if not report.files and not report.errors and any(map(os.path.isdir, names)):
            problem = "no log was found. Check the path, or name the logs' format with --from."
            report.errors.append(InputError(problem, ", ".join(filter(os.path.isdir, names))))
        if report.errors:
            raise IngestError(report)
        return report

    def watch(
        self, *paths: StrPath, interval: float = 1.0, **options: Any
    ) -> "Iterator[IngestReport]":
        """Follow files and folders as they grow, looking every `interval` seconds.

        It takes the options of `ingest`, except `progress`, and yields a report for each look,
        without end. Faults are in the report, not raised.
        """
        from tracestore.ingest.importing import Options
        from tracestore.ingest.watching import follow

        checked = Options.checked(**options)
        return follow(_names(paths), self._database.path, self._loader(checked), checked, interval)

    def annotate(
        self, path: StrPath, *, columns: Mapping[str, str] | None = None
    ) -> "AnnotateReport":
        """Attach scores, signals and labels from CSV, JSON Lines or Parquet, all or nothing.

        Each row names a `branch`, a `task` or a `ref`. The report lists the rows that matched
        nothing. `columns` renames the file's columns; an empty new name leaves one out.
        """
        from tracestore.api.annotating import Annotator
        from tracestore.ingest.findings import read_findings
        from tracestore.store.writing import Writer

        [name] = _names([path])
        try:
            findings = read_findings(name, columns or {})
            with self._database.writing(create=False) as transaction:
                return Annotator(Writer(transaction)).attach(findings)
        except InputError as error:
            error.file = "standard input" if name == "-" else name
            raise

    def record(self, branch: str | None = None, **run: Any) -> "Recorder":
        """A context manager that records a branch while a harness runs it.

        With a `task`, and any other fields of a `run` event, it opens a new run, under a unique
        name unless you give one. With only a name, it continues that branch from its head.
        """
        from tracestore.api.recording import Recorder, open_run
        from tracestore.store.resolving import require_line

        if run or branch is None:
            return open_run(self.append, branch, run)
        with self._reader() as reader:
            state = require_line(reader, branch).state
            head = reader.row(state.head).id.hex()
        return Recorder(self.append, branch, head, scored=state.score is not None)

    def _loader(self, options: "Options") -> "Load":
        return partial(
            self._load,
            prefix=options.prefix,
            rescore=options.rescore,
            infer_forks=options.infer_forks,
        )


def _names(paths: Sequence[StrPath], *, urls: bool = False) -> list[str]:
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("give each path as an argument of its own, as in ingest(*paths).")
    if not urls and any(is_url(os.fspath(path)) for path in paths):
        raise InputError("only a plain ingest reads another store. Give a file here.")
    return [os.path.expanduser(path) for path in paths]  # noqa: PTH111
