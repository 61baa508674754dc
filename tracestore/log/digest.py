"""The digest of a whole log, taken in memory that does not grow with the store."""

import hashlib
import tempfile
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import IO

from tracestore.log.reader import Reader

_ID_BYTES = 32
_IDS_IN_MEMORY = 2**18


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
    """IDs, sorted one bucket at a time. Beyond a few megabytes they wait in a temporary file."""

    def __init__(self) -> None:
        self._buckets = [bytearray() for _ in range(256)]
        self._count = 0
        self._file: IO[bytes] | None = None
        self._spills: list[array[int]] = []
        """For each time that the buckets were written out, where they start and end."""
        self.repeated: list[bytes] = []

    def add(self, id: bytes) -> None:
        if type(id) is bytes and len(id) == _ID_BYTES:
            self._buckets[id[0]] += id
            self._count += 1
            if not self._count % _IDS_IN_MEMORY:
                with suppress(OSError):  # On a full disk they stay in memory.
                    self._spill()

    def digest(self) -> str:
        running = hashlib.sha256()
        for number, bucket in enumerate(self._buckets):
            joined = b"".join([bucket, *self._spilled(number)])
            ids = sorted(joined[at : at + _ID_BYTES] for at in range(0, len(joined), _ID_BYTES))
            self.repeated += [id for id, following in pairwise(ids) if id == following]
            running.update(b"".join(ids))
        if self._file:
            self._file.close()
        return running.hexdigest()

    def _spill(self) -> None:
        self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        start, data = self._file.tell(), b"".join(self._buckets)
        if self._file.write(data) == len(data):
            self._spills.append(array("q", accumulate(map(len, self._buckets), initial=start)))
            self._buckets = [bytearray() for _ in range(256)]

    def _spilled(self, bucket: int) -> Iterator[bytes]:
        for bounds in self._spills:
            assert self._file
            self._file.seek(bounds[bucket])
            yield self._file.read(bounds[bucket + 1] - bounds[bucket])
