"""The `Source` that importers read from."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from pydantic_core import from_json

from tracestore.errors import InputError
from tracestore.ingest.io import json_values
from tracestore.ingest.io.accounting import Accountant
from tracestore.ingest.io.compression import BLOCK
from tracestore.ingest.io.exclusions import Exclusions
from tracestore.ingest.io.json_arrays import Scanner
from tracestore.ingest.io.layout import Layout, find_layout
from tracestore.ingest.io.stream import STDIN, Content, open_content
from tracestore.ingest.report import Unplaced

TORN_LINE = "the last line is incomplete, so it is left for a later ingest"


@dataclass
class Notes:
    """All that a reading leaves behind besides its events."""

    warnings: dict[str, None] = field(default_factory=dict)
    bad_lines: dict[tuple[int, str], None] = field(default_factory=dict)
    """The line and the fault of all that `skip_bad` left out."""
    unknown: dict[str, Unplaced] = field(default_factory=dict)
    unplaced: list[Unplaced] = field(default_factory=list)
    content_names: Counter[str] = field(default_factory=Counter)
    """How often each name was made from a record's content."""
    former_names: dict[str, None] = field(default_factory=dict)
    consulted: set[Path] = field(default_factory=set)
    """The other files on which the events depend."""
    if_new_runs: str = ""

    @property
    def unknown_types(self) -> dict[str, int]:
        counts = Counter({name: each.count for name, each in self.unknown.items()})
        return dict(counts.most_common())

    def is_content_name(self, name: str) -> bool:
        return name in self.content_names or name.rpartition("-")[0] in self.content_names


class FileSource:
    """One log's records, and what its reader had to say about them."""

    def __init__(self, path: Path, content: Content, *, skip_bad: bool = False) -> None:
        self.path, self.content, self.skip_bad = path, content, skip_bad
        self.layout = find_layout(content)
        self.line = 0
        self.item = 0
        """The number of the array's item being read, which may share its line with all others."""
        self.notes = Notes()
        self.accountant: Accountant | None = None
        self.exclusions = Exclusions()
        self._copy = ""

    def __fspath__(self) -> str:
        if str(self.path) != STDIN:
            return str(self.path)
        self._copy = self._copy or self.content.named_copy()  # A reader may call open() on this.
        return self._copy

    __str__ = __fspath__

    def restart(self) -> None:
        """Forget the last reading, so that the next gives the same names and counts."""
        self.line = self.item = 0
        self.notes, self.accountant = Notes(self.notes.warnings, self.notes.bad_lines), None
        self.exclusions.restart()

    @property
    def warnings(self) -> list[str]:
        return list(self.notes.warnings)

    def is_one_torn_line(self) -> bool:
        start, whole = self.content.utf8_start(BLOCK)
        single = whole and self.layout is Layout.LINES and b"\n" not in start.lstrip()
        return single and not json_values.parses(start)

    def records(self, key: str | None = None) -> Iterator[Any]:
        records = self._records(key)
        if self.skip_bad:
            records = self.exclusions.filter(key, records, lambda: self.line)
        return map(self.account, records) if self.accountant else records

    def account(self, record: Any) -> Any:
        if self.accountant:
            self.accountant.read(record, self.line)
        return record

    @contextmanager
    def beside(self, path: Path, note: str = "") -> Iterator["FileSource | None"]:
        self.notes.consulted.add(path.absolute())
        self.notes.if_new_runs = note or self.notes.if_new_runs
        if str(self.path) == STDIN or not path.is_file():
            yield None
            return
        with ExitStack() as cleanup:
            try:
                yield FileSource(path, open_content(path, cleanup))
            except OSError as error:
                raise InputError(f"{path.name}, beside it: {error.strerror or error}.") from None
            except InputError as error:
                error.file = error.file or path.name
                raise InputError(f"it depends on {error}") from None

    def formerly(self, name: str) -> None:
        self.notes.former_names[name] = None

    def _records(self, key: str | None) -> Iterator[Any]:
        if self.layout is Layout.BINARY:
            raise InputError("this is a binary file, not JSON. Check the format given to --from.")
        if self.layout in (Layout.ARRAY, Layout.DOCUMENTS):
            return self._document_records(key)
        if key is None:
            return self._lines()
        return (item for record in self._lines() for item in _array_under(key, record))

    def header(self, key: str) -> dict[str, Any]:
        if self.layout is not Layout.DOCUMENTS:
            first = next(self._records(None), None)
            fields = first if isinstance(first, dict) else {}
            return {name: value for name, value in fields.items() if name != key}
        scanner = Scanner(self.content.utf8_blocks())
        scanner.peek()
        fields = {}
        for name in scanner.keys():  # noqa: SIM118
            if name != key:
                fields[name] = scanner.value()
                continue
            for _ in scanner.items() if scanner.peek() == "[" else [None]:
                scanner.value()
        return fields

    def is_json(self) -> bool:
        return self.layout not in (Layout.TEXT, Layout.BINARY)

    def text(self) -> str:
        data = self.content.utf8_whole()
        try:
            return data.decode("utf-8", "surrogatepass").replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            raise json_values.not_utf8(error, data.count(b"\n", 0, error.start) + 1) from None

    def open(self) -> BinaryIO:
        return self.content.open()

    def warn(self, message: str) -> None:
        self.notes.warnings[message] = None

    def unknown(self, record_type: str) -> None:
        name = str(record_type)
        self.notes.unknown.setdefault(name, Unplaced("record", 0, name[:60], self.line)).count += 1

    def unique_name(self, stem: str, content: Any) -> str:
        # Names enter event IDs, so these bytes can never change.
        spelled = json.dumps(content, sort_keys=True, separators=(",", ":"))
        name = f"{stem}-{hashlib.sha256(spelled.encode()).hexdigest()[:12]}"
        self.notes.content_names[name] += 1
        occurrence = self.notes.content_names[name]
        return name if occurrence == 1 else f"{name}-{occurrence}"

    def _lines(self) -> Iterator[Any]:
        for first, lines, complete in json_values.line_batches(self.content.utf8_blocks()):
            for number, line in enumerate(lines, first):
                try:
                    record = from_json(line)
                except ValueError:
                    if not line or line.isspace():
                        continue
                    try:
                        record = json_values.parse(line)
                    except InputError as error:
                        self._bad_line(error, number, complete)
                        continue
                self.line = number
                yield record

    def _bad_line(self, error: InputError, number: int, complete: bool) -> None:
        if not complete:
            self.warn(f"line {number}: {TORN_LINE}")
        elif self.skip_bad:
            self.notes.bad_lines[number, error.problem] = None
        else:
            error.line = number
            raise error from None

    def _document_records(self, key: str | None) -> Iterator[Any]:
        scanner = Scanner(self.content.utf8_blocks())
        self.item = 0
        try:
            while opener := scanner.peek():
                for _ in scanner.items() if opener == "[" else [None]:
                    for _ in [None] if key is None else _items_under(key, scanner):
                        self.line = scanner.line
                        self.item += opener == "[" or key is not None
                        yield scanner.value()
            self.item = 0
        except InputError as error:
            if not self.skip_bad:
                raise
            problem = f"{error.problem} Nothing after this place can be read."
            self.notes.bad_lines[error.line or self.line, problem] = None


def _array_under(key: str, record: Any) -> list[Any]:
    items = record.get(key) if isinstance(record, dict) else None
    return items if isinstance(items, list) else []


def _items_under(key: str, scanner: Scanner) -> Iterator[None]:
    if scanner.peek() != "{":
        scanner.value()
        return
    for name in scanner.keys():  # noqa: SIM118
        if name == key and scanner.peek() == "[":
            yield from scanner.items()
        else:
            scanner.value()
