"""Checking and repairing a store."""

import dataclasses
import re
from typing import TYPE_CHECKING

from tracestore.api.base import StoreBase
from tracestore.errors import InputError
from tracestore.store.reading import Reader

if TYPE_CHECKING:
    from tracestore.store.verifying import Verification


class Maintenance(StoreBase):
    def verify(self, *, expect: str | None = None) -> "Verification":
        """Check hashes, parent links, payloads and projections, and the digest if one is given."""
        from tracestore.store.verifying import verify

        expect = expect and expect.strip().lower()
        if expect is not None and not re.fullmatch("[0-9a-f]{64}", expect):
            raise InputError(
                "a digest has 64 hexadecimal digits, as `tracestore verify` prints it."
            )
        with self._reader() as reader:
            found = verify(reader)
        if expect in (None, found.digest):
            return found
        problem = (
            f"the log's digest is {found.digest}, not {expect}: events were removed, added or "
            "replaced since that was taken."
        )
        return dataclasses.replace(found, problems=[*found.problems, problem])

    def digest(self) -> str:
        """A hash of the whole log that does not depend on the order of ingest."""
        from tracestore.store.digesting import log_digest

        with self._reader() as reader:
            return log_digest(reader)

    def rebuild(self) -> int:
        """Derive the projections from the log again, and return the number of branches."""
        from tracestore.store.projecting import rebuild

        with self._database.writing(create=False) as transaction:
            return rebuild(Reader(transaction))
