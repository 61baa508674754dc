"""The one way to read a log, whatever its format and packaging."""

import os
import tempfile
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from tracestore.errors import InputError, TracestoreError, warn
from tracestore.ingest.format import Format, Item
from tracestore.ingest.io import parquet
from tracestore.ingest.io.accounting import Accountant
from tracestore.ingest.io.archives import Allowance, is_archive
from tracestore.ingest.io.folders import joined_events
from tracestore.ingest.io.json_values import SKIP_HINT
from tracestore.ingest.io.source import TORN_LINE, FileSource
from tracestore.ingest.io.stream import STDIN, Content, open_content
from tracestore.ingest.registry import (
    UnknownFormatError,
    UnreadError,
    detect,
    find_format,
    is_built_in,
    is_claimed_by_plugin,
    mismatch,
    undetectable,
)
from tracestore.messages.fields import add_meta
from tracestore.schema.times import normalize_time
from tracestore.schema.transcript import Transcript

ARCHIVE = Format("archive", undetectable, lambda source: ())
"""Stands for a zip or tar archive, whose members are the logs."""

_GENERIC = ("anthropic", "openai-chat", "openai-responses", "react", "sharegpt")
"""Formats that are told by little more than `role` and `content`, as many others have too."""
_HELD_BACK = "for a later ingest"


class ReaderError(InputError):
    """The importer, rather than the store, found fault with a log."""


class LogFile:
    """An open log whose format is known."""

    def __init__(
        self,
        name: str,
        format: Format,
        source: FileSource,
        former: Format | None = None,
        *,
        detected: bool = False,
    ) -> None:
        self.name, self.format, self.source = name, format, source
        self._former, self._detected = former, detected
        self._warned: set[str] = set()

    @property
    def line(self) -> int:
        """The line of the item last yielded; 0 in a file that has no lines."""
        return self.source.line

    @property
    def is_built_in(self) -> bool:
        return is_built_in(self.format)

    def items(self) -> Iterator[Item]:
        """Native events and transcripts, from the top."""
        source = self.source
        source.restart()
        for name in islice(self.former_names(), 1):
            source.formerly(name)
        try:
            yield from (
                self.format.read(source) if self.format.name == "native" else self._accounted()
            )
        except UnreadError as error:
            error.file = self.name
            raise
        except Exception as error:
            raise self._explained(error) from error
        for message in source.notes.warnings:
            if message not in self._warned:
                self._warned.add(message)
                warn(f"{self.name}: {message}")

    def _accounted(self) -> Iterator[Item]:
        source, lenient = self.source, self.is_built_in
        source.accountant = accountant = Accountant(self.format.aside)
        for item in self.format.read(source):
            for event in item.events if isinstance(item, Transcript) else (item,):
                if type(event) is dict:
                    accountant.place(event)
                    if lenient and event.get("at") is not None and not _is_time(event["at"]):
                        add_meta(event, {"timestamp": event.pop("at")})
                        source.warn("a timestamp that is no clear date was kept in `meta`")
            yield item
        notes = source.notes
        late = any(each.endswith(_HELD_BACK) and TORN_LINE not in each for each in notes.warnings)
        notes.unplaced = [*accountant.unplaced(holding_back=late), *notes.unknown.values()]
        foreign = accountant.has_only_foreign_calls
        calls = [each for each in notes.unplaced if each.what == "call"]
        if foreign and calls and self._detected and self.format.name in _GENERIC:
            raise UnreadError(
                f"like {self.format.name}, but with {calls[0]} in a spelling that tracestore "
                f"does not read; --from {self.format.name} would keep only the rest"
            )

    def former_names(self) -> Iterator[str]:
        """The branches that the first release made of this log, if it saw another format in it."""
        if self._former:
            for event in _glimpse(self._former, self._second_source()):
                if event.get("kind") in ("run", "continuation"):
                    yield str(event.get("branch"))

    def raw_records(self) -> Iterator[Any]:
        """The file's JSON or text, without disturbing a reading that is under way."""
        source = self._second_source()
        with suppress(InputError):
            yield from source.records() if source.is_json() else [source.text()]

    def _second_source(self) -> FileSource:
        return FileSource(self.source.path, self.source.content, skip_bad=self.source.skip_bad)

    def mismatch(self) -> UnknownFormatError | None:
        """What the file is instead, if its format was named and nothing in it speaks for that."""
        return None if self._detected else mismatch(self.source, self.format)

    def is_hollow(self) -> bool:
        """Whether the importer opens runs and finds no conversation, as in a foreign file."""
        opened = False
        for event in self._glimpse():
            if event.get("kind") not in ("run", "outcome", "annotation"):
                return False
            opened = True
        return opened

    def opens_twice(self, line: int | None) -> str | None:
        """The branch that the record at `line` opens, if an earlier record opened it too."""
        names = set()
        for event in self._glimpse():
            if event.get("kind") in ("run", "continuation"):
                name = str(event.get("branch"))
                if name in names and self.line == line:
                    return name
                names.add(name)
        return None

    def _glimpse(self) -> Iterator[dict[str, Any]]:
        return _glimpse(self.format, self.source)

    def leave_out_unreadable(self) -> bool:
        """Find the records that stop the importer, and hide them from later readings.

        False if a fault lies in no single record.
        """
        source = self.source
        source.restart()
        while True:
            try:
                deque(self.format.read(source), maxlen=0)
            except Exception as error:
                fault = self._explained(error)
                if not fault.line or not source.exclusions.add(fault.line):
                    return False
                source.notes.bad_lines[fault.line, fault.problem] = None
                if not (self.format.independent and source.exclusions.resume()):
                    source.restart()
            else:
                return True

    def _explained(self, error: Exception) -> ReaderError:
        item = f"item {self.source.item}: " if self.source.item else ""
        if isinstance(error, InputError):
            return ReaderError(item + error.problem, self.name, error.line or self.line or None)
        if isinstance(error, TracestoreError):
            return ReaderError(str(error), self.name)
        if isinstance(error, KeyError):
            fault = f"the field {error} is missing"
        else:
            fault = f"{type(error).__name__}: {str(error)[:200]}"
        code = getattr(self.format.read, "__code__", None)
        if code and not self.is_built_in:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if frame.filename == code.co_filename]
            fault += f" (at {own[-1].filename}:{own[-1].lineno})" if own else ""
        return ReaderError(
            f"{item}cannot be read as {self.format.name}: {fault}. Name another format with --from "
            f"if that is wrong. {SKIP_HINT}",
            self.name,
            self.line or None,
        )


def _glimpse(format: Format, source: FileSource) -> Iterator[dict[str, Any]]:
    """The events up to the first fault, which is for `LogFile.items` to report."""
    source.restart()
    with suppress(Exception):
        for item in format.read(source):
            events = item.events if isinstance(item, Transcript) else [item]
            yield from (event for event in events if isinstance(event, dict))


def _is_time(value: Any) -> bool:
    try:
        datetime.fromisoformat(value)  # Nearly every log's spelling, and the quickest check.
    except (TypeError, ValueError):
        try:
            normalize_time(value)
        except (InputError, TypeError):
            return False
    return True


@contextmanager
def open_log(
    path: str | os.PathLike[str],
    format: str | Format | None = None,
    *,
    skip_bad: bool = False,
    name: str | None = None,
    allowance: Allowance | None = None,
) -> Iterator[LogFile]:
    """Open a file, or standard input for `-`, and detect its format unless one is given."""
    if isinstance(format, str):
        format = find_format(format)
    name = "standard input" if path == STDIN else name or os.fspath(path)
    with ExitStack() as cleanup:
        try:
            content = joined_events(Path(path), cleanup) or open_content(path, cleanup)
            if allowance:
                allowance.spend(content.expansion)
            former, detected = None, format is None
            unwrap = is_built_in(format) if format else not is_claimed_by_plugin(content)
            if unwrap and is_archive(content):
                format = ARCHIVE
            elif unwrap and parquet.is_parquet(content):
                format = format or _format_of_rows(Path(path), content, cleanup)
                content = parquet.as_lines(content, cleanup)
                if allowance:
                    allowance.spend(content.size)
            source = FileSource(Path(path), content, skip_bad=skip_bad)
            if format is None:
                format, former = detect(source)
            log = LogFile(name, format, source, former, detected=detected)
        except OSError as error:
            raise InputError(f"{error.strerror or error}. Check the path.", name) from None
        except InputError as error:
            error.file = name
            raise
        yield log


def _format_of_rows(path: Path, content: Content, cleanup: ExitStack) -> Format:
    """Judge a table by its first rows, since converting the whole of a foreign one is slow."""
    source = FileSource(path, parquet.as_lines(content, cleanup, sample=True))
    format, _ = detect(source)
    if format.name == "native" and source.content.size:
        raise UnknownFormatError("a Parquet table of events, and not an export as JSON Lines")
    return format


@contextmanager
def open_lines(name: str, lines: Iterable[bytes]) -> Iterator[LogFile]:
    """Native lines as a log. They wait in a file, so that they can be read more than once."""
    with ExitStack() as cleanup:
        file = cleanup.enter_context(tempfile.TemporaryFile())
        try:
            file.writelines(lines)
        except InputError as error:
            error.file = name
            raise
        source = FileSource(Path(name), Content(file, cleanup))
        yield LogFile(name, find_format("native"), source, detected=True)
