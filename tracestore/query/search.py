"""Find literal text in events, whatever its case, white space and terminal colours."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, chain, islice

import pyarrow as pa

from tracestore.errors import InputError, StoreError
from tracestore.log.eventlog import EventLog
from tracestore.log.reader import Reader
from tracestore.log.rows import COLUMNS, Row
from tracestore.query import arrow, search_index
from tracestore.query.records import Record
from tracestore.query.select import checked_limit, conditions
from tracestore.query.snapshot import Snapshot
from tracestore.replay.texts import phrase, without_colours
from tracestore.schema.kinds import KINDS
from tracestore.text import nearest

SCANNED = 500
"""This many events are read faster than the write lock is had, so they may stay unindexed."""

_BEFORE, _AFTER = 60, 120
_FIRST_PAGE, _AT_ONCE = 32, 500
_COLUMNS = arrow.declare("id ref branch kind step:integer snippet")


def catch_up(log: EventLog) -> None:
    with log.reader() as reader:
        end = reader.transaction.one("SELECT max(position) FROM log")[0] or 0
        position = search_index.indexed_to(reader.transaction)
    with suppress(StoreError):  # A store that is busy or cannot be written is scanned instead.
        while end - position > SCANNED:
            with log.locked(blocking=False) as transaction:
                position = search_index.extend(transaction)


def check_search(text: str, kind: str | None) -> None:
    if not text:
        raise InputError("there is nothing to search for. Give some text.")
    if kind is not None and kind not in KINDS:
        raise InputError(f"there is no kind {kind!r}. {nearest(kind, KINDS)}")


def search(
    snapshot: Snapshot, text: str, where: str | None, kind: str | None, limit: int | None
) -> pa.Table:
    check_search(text, kind)
    hits = islice(_hits(snapshot, text, where, kind), limit and checked_limit(limit))
    call = f"search({text!r}, where={where!r}, kind={kind!r}, limit={limit!r})"
    return arrow.table(_COLUMNS, hits, snapshot.source(call))


def _hits(snapshot: Snapshot, text: str, where: str | None, kind: str | None) -> Iterator[Record]:
    for _, hits in stretches(snapshot, text, where, kind):
        yield from hits


def stretches(
    snapshot: Snapshot, text: str, where: str | None, kind: str | None, after: int = 0
) -> Iterator[tuple[int, Iterator[Record]]]:
    """The log after a position, in short stretches: where each ends, and its hits.

    One of them ends where the index does.
    """
    reader, wanted = snapshot.reader, re.compile(phrase(without_colours(text).casefold()))
    chosen = None
    if conditions(where) or snapshot.is_past:
        found = snapshot.records(snapshot.select("branches", where, columns=["position"]))
        chosen = {row["position"] for row in found}

    def hits(batch: list[Row]) -> Iterator[Record]:
        rows = [
            row
            for row in batch
            if row.position <= snapshot.position
            and kind in (None, row.kind_name)
            and (chosen is None or row.branch in chosen)
        ]
        for row, whole in search_index.texts(reader.transaction, rows):
            match = wanted.search(whole.casefold())
            if match and (chosen or not reader.branch_at(row.branch).state.hidden):
                branch, id = reader.branch_at(row.branch).name, row.id.hex()
                hit: Record = {"id": id, "ref": id if row.is_note else f"{branch}@e{row.depth}"}
                hit |= {"branch": branch, "kind": row.kind_name, "step": row.step}
                yield hit | {"snippet": _snippet(whole, match.start(), len(match[0]))}

    for end, batch in _candidates(reader, without_colours(text), after):
        yield end, hits(batch)


def _candidates(reader: Reader, text: str, after: int) -> Iterator[tuple[int, list[Row]]]:
    transaction = reader.transaction
    indexed = search_index.indexed_to(transaction)
    if indexed > after and (found := search_index.candidates(transaction, text, after)):
        positions = (each for each in chain.from_iterable(found) if each > after)
        size = _FIRST_PAGE
        while page := list(islice(positions, size)):
            query = f"SELECT {COLUMNS} FROM log WHERE position IN ({{}})"
            yield page[-1], sorted(map(Row._make, transaction.rows_in(query, page)))
            size = min(4 * size, _AT_ONCE)
        yield (after := indexed), []
    for batch in reader.scan(after):
        yield batch[-1].position, batch


def _snippet(text: str, start: int, length: int) -> str:
    if not text.isascii() and len(text.casefold()) != len(text):
        start = bisect_right(list(accumulate(len(letter.casefold()) for letter in text)), start)
    low, high = max(0, start - _BEFORE), start + length + _AFTER
    before, after = text[low:start], text[start + length : high]
    middle = re.sub(r"\s+", " ", before) + text[start : start + length] + re.sub(r"\s+", " ", after)
    return "…" * (low > 0) + middle.strip() + "…" * (high < len(text))
