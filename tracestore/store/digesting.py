"""The digest of a whole log, which a paper can cite."""

import hashlib
from itertools import pairwise

from tracestore.store.reading import Reader

_ID_BYTES = 32


def log_digest(reader: Reader, last: int = 2**62) -> str:
    """A hash of the IDs up to a position, sorted so that the order of ingest does not matter."""
    ids, after = Ids(), 0
    query = """SELECT position, id FROM log WHERE position > ? AND position <= ?
        ORDER BY position LIMIT 20000"""
    while batch := reader.transaction.rows(query, after, last):
        for _, id in batch:
            ids.add(id)
        after = batch[-1][0]
    return ids.digest()


class Ids:
    """IDs in 32 bytes each, sorted one bucket at a time."""

    def __init__(self) -> None:
        self._buckets = [bytearray() for _ in range(256)]
        self.repeated: list[bytes] = []

    def add(self, id: bytes) -> None:
        if type(id) is bytes and len(id) == _ID_BYTES:
            self._buckets[id[0]] += id

    def digest(self) -> str:
        running = hashlib.sha256()
        for joined in map(bytes, self._buckets):
            ids = sorted(joined[at : at + _ID_BYTES] for at in range(0, len(joined), _ID_BYTES))
            self.repeated += [id for id, following in pairwise(ids) if id == following]
            running.update(b"".join(ids))
        return running.hexdigest()
