"""Searches that give what they have at a deadline, and go on from there when asked again."""

import threading
import time
from dataclasses import dataclass, field
from functools import lru_cache

from tracestore.api import Store
from tracestore.query.records import Record
from tracestore.query.search import SCANNED, catch_up, check_search, stretches
from tracestore.query.search_index import indexed_to
from tracestore.query.snapshot import Snapshot, open_snapshot
from tracestore.schema.kinds import CODES
from tracestore.web.cache import in_background

_KEPT, _GLANCE_SECONDS = 32, 0.05
_REMOVAL = f"""SELECT 1 FROM log WHERE position > ?
    AND kind IN ({CODES["retraction"]}, {CODES["erasure"]}) LIMIT 1"""


@dataclass(frozen=True)
class Found:
    hits: list[Record]
    share: float | None
    """How much of the log has been searched, if more hits may come from the rest."""


@dataclass
class _Search:
    text: str
    kind: str | None
    lock: threading.Lock = field(default_factory=threading.Lock)
    hits: list[Record] = field(default_factory=list)
    reached: int = 0
    position: int = 0
    """Where the log ended when the hits were last known to stand."""

    def check(self, snapshot: Snapshot) -> None:
        """Start again if anything has been erased, retracted or restored."""
        if self.reached and snapshot.transaction.one(_REMOVAL, self.position):
            self.hits, self.reached = [], 0
        self.position = snapshot.position

    def is_done(self, limit: int) -> bool:
        return len(self.hits) >= limit or self.reached >= self.position


class Searches:
    def __init__(self, store: Store) -> None:
        self._log, self._search = store.eventlog, lru_cache(_KEPT)(_Search)
        self._lock = threading.Lock()
        self._indexer: threading.Thread | None = None

    def find(self, text: str, kind: str | None, limit: int, deadline: float | None) -> Found:
        """The oldest hits. Without a deadline it waits until it has them all, or the `limit`."""
        check_search(text, kind)
        search, indexer = self._search(text, kind), None
        with search.lock:
            while True:
                with open_snapshot(self._log) as snapshot:
                    search.check(snapshot)
                    indexed = indexed_to(snapshot.transaction)
                    is_behind = snapshot.position - indexed > SCANNED
                    # Where the index cannot be written, its thread ends and the log is read.
                    stop = indexed if is_behind and (not indexer or indexer.is_alive()) else None
                    # The start of the log is read at once, since it may hold all that is wanted.
                    may_go_on = stop is None or search.reached < max(stop, 1)
                    if may_go_on and not search.is_done(limit):
                        _advance(search, snapshot, limit, deadline, stop)
                if is_behind and not indexer:
                    indexer = self._index()
                if search.is_done(limit):
                    return Found(search.hits[:limit], None)
                if deadline is not None and time.monotonic() >= deadline:
                    return Found(search.hits[:limit], search.reached / search.position)
                if indexer and search.reached >= indexed:
                    indexer.join(_GLANCE_SECONDS)

    def _index(self) -> threading.Thread:
        """Indexing and then searching is no slower than reading, and serves every later search."""
        with self._lock:
            if not (self._indexer and self._indexer.is_alive()):
                self._indexer = in_background(lambda: catch_up(self._log))
            return self._indexer


def _advance(
    search: _Search, snapshot: Snapshot, limit: int, deadline: float | None, stop: int | None
) -> None:
    """By at least one stretch, and no further once it has come to the position `stop`."""
    for end, hits in stretches(snapshot, search.text, None, search.kind, search.reached):
        search.hits, search.reached = [*search.hits, *hits], end
        is_late = deadline is not None and time.monotonic() >= deadline
        if is_late or len(search.hits) >= limit or (stop is not None and end >= stop):
            return
    search.reached = snapshot.position
