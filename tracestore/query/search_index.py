"""The index of words, which is the same on both databases.

Each row covers a stretch of the log. It lists the words there, so a search may begin or end in the
middle of one, and the events that hold each. The index only narrows a search: hits are checked
against the events. Ingest never touches it; erase and rebuild drop it.

The databases' own full-text indexes take as long to build as the ingest itself.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice

import numpy as np

from tracestore.db.base import Transaction
from tracestore.log.packs import read_payloads
from tracestore.log.reader import Reader
from tracestore.log.rows import Row
from tracestore.query.postings import LONG, LONGEST, MOST_BYTES, folded, invert, spaced
from tracestore.replay.texts import searchable, without_colours
from tracestore.schema.canonical import decode
from tracestore.schema.kinds import CODES

_MOST_WORDS, _MOST_SPELLINGS = 4, 400
_EVENTS_IN_SEGMENT = 4000
_SEGMENTS_AT_ONCE = 8
_SEGMENT_BYTES = MOST_BYTES - 2 * _EVENTS_IN_SEGMENT
_BACKSLASH = ord("\\")
_CREATE = """CREATE TABLE search_segments (
    last BIGINT PRIMARY KEY, first BIGINT NOT NULL, words {0} NOT NULL, bounds {0} NOT NULL,
    holders {0} NOT NULL)"""
_WITH_FIELDS = CODES["run"], CODES["call"]
_EVENTS = f"""SELECT position, body, CASE WHEN kind IN {_WITH_FIELDS} THEN fields END
    FROM log WHERE position > ? ORDER BY position LIMIT {_EVENTS_IN_SEGMENT}"""


def indexed_to(transaction: Transaction) -> int:
    """The last position that the index covers."""
    if "search_segments" not in transaction.tables():
        return 0
    return transaction.one("SELECT max(last) FROM search_segments")[0] or 0


def extend(transaction: Transaction) -> int:
    """Index some more of the log, few enough not to keep writers waiting, and say how far."""
    if "search_segments" not in transaction.tables():
        transaction.execute(_CREATE.format("BLOB" if transaction.dialect == "sqlite" else "BYTEA"))
    position = indexed_to(transaction)
    for positions, found in islice(_segments(transaction, position), _SEGMENTS_AT_ONCE):
        first, position = position + 1, positions[-1]
        postings = invert(found, np.array(positions) - first)
        columns = "last", "first", *postings._fields
        transaction.insert("search_segments", columns, [(position, first, *postings)])
    return position


def _segments(transaction: Transaction, after: int) -> Iterator[tuple[Sequence[int], list[bytes]]]:
    while events := transaction.rows(_EVENTS, after):
        for portion in Reader(transaction).cut(events, [body for _, body, _ in events]):
            positions, addresses, fields = zip(*portion, strict=True)
            bodies = map(read_payloads(transaction, addresses).__getitem__, addresses)
            found = list(map(_words, bodies, fields))
            while found:
                ends = list(accumulate(map(len, found)))
                if count := bisect_right(ends, _SEGMENT_BYTES):
                    yield positions[:count], found[:count]
                else:  # It is too large to index, so every search reads it.
                    yield positions[:1], [LONG]
                positions, found = positions[count or 1 :], found[count or 1 :]
        after = events[-1][0]


def _words(body: bytes, fields: str | None) -> bytes:
    """Folded text with all of an event's words. JSON that has no escapes need not be parsed."""
    if _BACKSLASH not in body and body.isascii():
        if fields is None:
            if body[:12] == b'{"content":"' and body[-2:] == b'"}':
                return body[12:]
        elif body[:8] == b'{"args":' and "\\" not in fields:
            return body[8:] + folded(fields.rpartition('"tool":')[2])
    return folded(_text(body, fields))


def candidates(transaction: Transaction, text: str, after: int = 0) -> Iterator[list[int]] | None:
    """The indexed positions that may hold the text, in order; None if any of them may.

    Segments that end at or before the position `after` are skipped.
    """
    # Only the first and the last word of the text may be part of a longer one.
    pieces = set(re.findall(rb"(?=((?:^| )[^ ]+ ?))", spaced(folded(text))))
    wanted = sorted(pieces, key=len, reverse=True)[:_MOST_WORDS]
    return _matches(transaction, wanted, after) if wanted else None


def _matches(transaction: Transaction, pieces: list[bytes], after: int) -> Iterator[list[int]]:
    page = "SELECT first, last, words FROM search_segments WHERE last > ? ORDER BY last LIMIT 8"
    while segments := transaction.rows(page, after):
        for first, after, words in segments:
            clauses = [_places(words, piece) for piece in pieces]
            if not all(clauses):
                continue
            query = "SELECT bounds, holders FROM search_segments WHERE last = ?"
            stored = transaction.one(query, after)
            bounds, holders = np.frombuffer(stored[0], "<u4"), np.frombuffer(stored[1], "<u2")
            spaces = np.flatnonzero(np.frombuffer(words, np.uint8) == 32)
            possible = np.ones(after - first + 1, bool)
            for places in (each for each in clauses if len(each) < _MOST_SPELLINGS):
                holds = np.zeros_like(possible)
                for word in np.searchsorted(spaces, places, "right").tolist():
                    holds[holders[bounds[word - 1] : bounds[word]]] = True
                possible &= holds
            yield (np.flatnonzero(possible) + first).tolist()


def _places(words: bytes, piece: bytes) -> list[int]:
    """Where a list of words has this piece of one, or the mark of a long word that may hold it."""
    places: list[int] = []
    for sought in (piece, LONG) if len(piece.strip()) <= LONGEST else (LONG,):
        at = -1
        while len(places) < _MOST_SPELLINGS and (at := words.find(sought, at + 1)) >= 0:
            places.append(at)
    return places


def texts(transaction: Transaction, rows: Sequence[Row]) -> Iterator[tuple[Row, str]]:
    """The text of each row that has any."""
    for portion in Reader(transaction).portions(list(rows)):
        payloads = read_payloads(transaction, [row.body for row in portion])
        for row in portion:
            if text := _text(payloads[row.body], row.fields if row.kind in _WITH_FIELDS else None):
                yield row, text


def _text(body: bytes, fields: str | None) -> str:
    event = decode(body) if body[:1] == b"{" else {}
    text = event.get("content")
    if fields or len(event) > 1 or type(text) is not str:
        text = searchable(decode(fields) | event if fields else event)
    return without_colours(text)
