"""Checks a store against its own hashes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import zstandard

from tracestore.db.base import Transaction
from tracestore.errors import InputError
from tracestore.log.activity import TABLES, Activity
from tracestore.log.branch_state import STATE_COLUMNS, STATE_FIELDS, BranchState, state_values
from tracestore.log.digest import Ids
from tracestore.log.packs import LINES, unpack
from tracestore.log.reader import Reader
from tracestore.log.rebuild import Derived, derive
from tracestore.log.rows import Row, note_row, path_row
from tracestore.log.tombstones import PARTS, erased_digests, named_by
from tracestore.schema.identity import TOMBSTONE, body_digest, digest, event_id
from tracestore.schema.kinds import KINDS, NOTES, OPENINGS
from tracestore.schema.rules import Progress

_KEPT_HEADS = 10_000
_REBUILD = "Run `tracestore rebuild`."
_COPY = "An export is unharmed, so ingest this store into a new one."


@dataclass(frozen=True)
class Verification:
    """What `Store.verify` found. It is true when nothing is damaged."""

    events: int
    digest: str
    problems: list[str]

    def __bool__(self) -> bool:
        return not self.problems


def verify(reader: Reader, expect: str | None = None) -> Verification:
    """Check hashes, parent links, payloads and projections, and the digest if one is expected."""
    expect = expect and expect.strip().lower()
    if expect is not None and not re.fullmatch("[0-9a-f]{64}", expect):
        raise InputError("a digest has 64 hexadecimal digits, as `tracestore verify` prints it.")
    audit, transaction = _Audit(reader), reader.transaction
    if faults := transaction.physical_faults():
        audit.problems.append(f"the database's own pages are damaged: {'; '.join(faults)}.")
    with transaction.forgiving() as failures:
        for batch in reader.scan():
            audit.check(batch)
        audit.finish()
    for failure in failures:
        audit.problems.append(f"the check could not go on after event {audit.count:,}: {failure}.")
    whole = audit.ids.digest()
    audit.problems += [f"event {id.hex()[:12]}: it is stored twice." for id in audit.ids.repeated]
    if expect not in (None, whole):
        audit.problems.append(
            f"the log's digest is {whole}, not {expect}: events were removed, added or "
            "replaced since that was taken."
        )
    return Verification(audit.count, whole, audit.problems)


class _Audit:
    """One pass over the log. It trusts no projection, and blames no event for its parent."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.ids = reader, Ids()
        self.count = self._position = 0
        self.problems: list[str] = []
        self._intact = True
        self._unmatched: dict[int, tuple[int, bytes]] = {}
        """For an event that fails its hash: its place in `problems`, and what it hashes to."""
        self._heads: dict[int, tuple[Row, Progress]] = {}
        self._corrected: dict[int, Row] = {}
        self._erasures: list[Row] = []
        self._filed_under: dict[int, bytes | None] = {}
        self._gaps: dict[str, list[str]] = defaultdict(list)

    def check(self, rows: list[Row]) -> None:
        ids, names = self.reader.context(rows)
        packs = self._packs(rows)
        known = {row.position: row for row in rows}
        if len(self._heads) > _KEPT_HEADS:
            self._heads.clear()  # They only save lookups.
        for row in rows:
            if row.position != self._position + 1:
                self._note_removed(row)
            self.count, self._position = self.count + 1, row.position
            self.ids.add(row.id)
            name = names.get(row.branch)
            if fault := self._hash_fault(row, ids, name, packs):
                self._intact = False
            elif self._intact:
                fault = self._count_fault(row, known)
            if fault:
                self.problems.append(f"{_title(row, name)}: {fault}")

    def finish(self) -> None:
        if not self._intact:
            return
        named = [each for erasure in self._erasures for each in named_by(self.reader, erasure)]
        for payload in named:
            if not payload.is_erased:
                self.problems.append(
                    f"{_title(payload.row, None)}: its {payload.part} was erased, but is back. "
                    "Erase it again."
                )
        erased = {payload.digest for payload in named}
        for gone in self._gaps.keys() - erased:
            self.problems += [
                f"{gap} is gone, but no erasure records it." for gap in self._gaps[gone]
            ]
        if not self.problems:
            self.problems += _projection_faults(self.reader, erased)

    def _note_removed(self, row: Row) -> None:
        self._intact = False
        count = row.position - self._position - 1
        removed = (
            "the event stored before it was" if count == 1 else f"the {count:,} before it were"
        )
        self.problems.append(f"{_title(row, None)}: {removed} removed.")

    def _packs(self, rows: list[Row]) -> dict[int, list[bytes] | None]:
        addresses = [row.body for row in rows] + [row.meta for row in rows]
        wanted = {address // LINES for address in addresses if type(address) is int} - {0}
        packs: dict[int, list[bytes] | None] = {0: [b""]}
        query = "SELECT pack, digest, data FROM packs WHERE pack IN ({})"
        self._filed_under = {}
        for pack, key, data in self.reader.transaction.rows_in(query, wanted):
            self._filed_under[pack] = key
            try:
                packs[pack] = unpack(data)
            except (zstandard.ZstdError, TypeError, AttributeError, MemoryError):
                packs[pack] = None
        return packs

    def _hash_fault(
        self,
        row: Row,
        ids: dict[int, bytes],
        name: str | None,
        packs: dict[int, list[bytes] | None],
    ) -> str | None:
        if not _is_well_formed(row):
            return "its row holds values that no event can have."
        if row.parent and row.parent not in ids:
            return "its parent is missing."
        if row.parent >= row.position:
            return "its parent link points forward, so its prefix has no root."
        if name is None:
            return "its branch's name is missing."
        kind, digests = row.kind_name, []
        for part, address in zip(PARTS, (row.body, row.meta), strict=True):
            pack, line = divmod(address, LINES)
            if (lines := packs.get(pack, [])) is None:
                return f"its {part} is in a pack that cannot be unpacked."
            if line >= len(lines):
                return f"its {part} is missing."
            try:
                digests.append(
                    body_digest(kind, lines[line]) if part == "body" else digest(lines[line])
                )
            except (ValueError, InputError):
                return f"its {part} is no longer JSON."
            if lines[line].startswith(TOMBSTONE):
                self._gaps[digests[-1]].append(f"{_title(row, name)}: its {part}")
        parent = ids.get(row.parent, b"")
        hashed = event_id(
            parent if type(parent) is bytes else b"", name, kind, row.fields, *digests
        )
        if hashed == row.id:
            if kind == "erasure":
                self._erasures.append(row)
            return self._filing_fault(row, digests)
        if row.parent in self._unmatched:
            place, true_parent = self._unmatched[row.parent]
            if event_id(true_parent, name, kind, row.fields, *digests) == row.id:
                title = self.problems[place].rpartition(": ")[0]
                self.problems[place] = f"{title}: its ID was altered from {true_parent.hex()[:12]}."
                return None
        self._unmatched[row.position] = len(self.problems), hashed
        return "what it holds no longer matches its ID."

    def _filing_fault(self, row: Row, digests: list[str]) -> str | None:
        """A later event with the digest that a pack is filed under would be given that pack."""
        for part, address, due in zip(PARTS, (row.body, row.meta), digests, strict=True):
            if self._filed_under.get(address // LINES) not in (None, bytes.fromhex(due)):
                return f"its {part} is filed under another digest. {_COPY}"
        return None

    def _count_fault(self, row: Row, known: dict[int, Row]) -> str | None:
        """Depths, steps and token sums are kept beside an event, but are not part of its hash."""
        kind, stored = (
            row.kind_name,
            (row.position, row.id, row.branch, row.body, row.meta, row.fields),
        )
        head, progress = self._heads.get(row.branch, (None, None))
        if head and head.position == row.parent:
            parent = head
        else:
            parent, progress = self._row(row.parent, known), None
        if kind in NOTES:
            expected = note_row(stored, parent, kind)
        else:
            progress, fields = progress or self._progress_at(parent, known), row.read_fields()
            try:
                call = 0 if kind in OPENINGS else progress.advance(kind, fields)
            except InputError as error:
                return f"it breaks a rule: {error}"
            expected = path_row(stored, parent, kind, fields, progress, call)
            self._heads[row.branch] = expected, progress
        if expected == row:
            return None
        self._corrected[row.position] = expected
        return (
            f"its place on the path is wrong: {_differences(Row._fields, row, expected)}. {_COPY}"
        )

    def _row(self, position: int, known: dict[int, Row]) -> Row:
        return self._corrected.get(position) or known.get(position) or self.reader.row(position)

    def _progress_at(self, row: Row, known: dict[int, Row]) -> Progress:
        unsettled = []
        while row.unsettled:
            unsettled.append(row)
            row = self._row(row.parent, known)
        progress = Progress(row.step, row.calls, row.cancelled)
        for since in reversed(unsettled):
            progress.advance(since.kind_name, since.read_fields())
        return progress


def _projection_faults(reader: Reader, erased: set[str]) -> Iterator[str]:
    transaction, after = reader.transaction, 0
    (end,) = transaction.one("SELECT coalesce(max(position), 0) FROM log")
    for part in derive(reader):
        yield from _part_faults(transaction, part, end)
        after = part.last
    yield from _part_faults(transaction, Derived(after, 2**62, {}, Activity(transaction)), end)
    if erased != erased_digests(transaction):
        yield f"the list of erased payloads differs from the log. {_REBUILD}"


def _part_faults(transaction: Transaction, part: Derived, end: int) -> Iterator[str]:
    def stored(columns: str, table: str) -> list[Any]:
        query = f"SELECT {columns} FROM {table} WHERE branch > ? AND branch <= ? ORDER BY 1, 2"
        return transaction.rows(query, part.after, part.last)

    names, derived = dict(stored("branch, name", "names")), dict(part.branches)
    faults: list[tuple[int, str]] = []
    for number in sorted(names.keys() - derived.keys()):
        faults.append((number, "only its name is left. Restore a backup."))
    for values in stored(STATE_COLUMNS, "branch_state"):
        branch, state = derived.pop(number := values[0], None), BranchState(*values)
        newest = state.head, state.outcome, state.retraction
        if any(type(position) is int and position > end for position in newest):
            fault = "its last events are missing from the end of the log. Restore a backup."
            faults.append((number, fault))
        elif branch is None:
            faults.append((number, f"the projection has it, but the log does not. {_REBUILD}"))
        elif branch != state:
            differing = _differences(STATE_FIELDS, values, state_values(branch))
            faults.append((number, f"the projection differs from the log: {differing}. {_REBUILD}"))
    faults += [(number, f"it is missing from the projection. {_REBUILD}") for number in derived]
    wrong: set[int] = set()
    for table, columns in TABLES.items():
        due = set(map(tuple, part.activity.rows[table]))
        wrong.update(row[0] for row in due ^ set(stored(", ".join(columns), table)))
    for number in sorted(wrong - {number for number, _ in faults}):
        faults.append((number, f"its projected steps or calls differ from the log. {_REBUILD}"))
    for number, fault in faults:
        yield f"branch {names.get(number, number)!r}: {fault}"


def _is_well_formed(row: Row) -> bool:
    """SQLite lets any value into any column."""
    numbers = type(row.parent) is type(row.kind) is type(row.body) is type(row.meta) is int
    return (
        numbers and type(row.id) is bytes and type(row.fields) is str and 0 <= row.kind < len(KINDS)
    )


def _title(row: Row, name: str | None) -> str:
    id = row.id.hex()[:12] if type(row.id) is bytes else f"number {row.position}"
    return f"event {id}" + (f" on {name!r}" if name else "")


def _differences(names: Sequence[str], found: Sequence[Any], due: Sequence[Any]) -> str:
    values = zip(names, found, due, strict=True)
    return ", ".join(f"{name} is {a!r:.40}, not {b!r:.40}" for name, a, b in values if a != b)
