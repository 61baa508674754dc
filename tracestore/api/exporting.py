"""The log on its way out: as native lines, as preference pairs, or as a lake."""

import os
import warnings
from collections.abc import Iterator
from typing import Any

from tracestore.api.tables import Tables
from tracestore.errors import TracestoreWarning
from tracestore.paths import expanded
from tracestore.store.resolving import require_line


class Exporting(Tables):
    def export(self, *branches: str, where: str | None = None) -> Iterator[bytes]:
        """The log as lines of native JSON, from one snapshot. Ingest reads them to the same IDs.

        Name `branches`, or choose them by `where`, to get only those and the prefixes they need.
        """
        from tracestore.store.exporting import export

        if where is None:
            return export(self._database, branches or None)
        table = self.branches(where)
        chosen = [str(name) for name in table["branch"].to_pylist()]
        if branches:
            with self._reader() as reader:
                named = {require_line(reader, name).name for name in branches}
            chosen = [name for name in chosen if name in named]
        if not chosen:
            warnings.warn("no branch meets the condition.", TracestoreWarning, stacklevel=2)
        return export(self._database, chosen)

    def export_to(
        self, path: str | os.PathLike[str], *branches: str, where: str | None = None
    ) -> int:
        """Export to a file, whole or not at all, and return the number of events in it.

        A name that ends in `.gz` or `.zst` is compressed.
        """
        from tracestore.store.exporting import write_lines

        return write_lines(expanded(path), self.export(*branches, where=where))

    def preferences(
        self, where: str | None = None, *, steering: bool = True
    ) -> Iterator[dict[str, Any]]:
        """`prompt`, `chosen` and `rejected` messages for each fork point whose scores differ.

        The best and the worst are taken among the parent and the continuations that `where` picks.
        Without `steering`, the messages that steered them are left out.
        """
        from tracestore.query.preferences import preferences

        with self._snapshot() as snapshot:
            yield from preferences(snapshot, where, steering)

    def export_preferences(
        self, path: str | os.PathLike[str], *, where: str | None = None, steering: bool = True
    ) -> int:
        """Write `preferences` as JSON Lines, whole or not at all, and return how many."""
        from tracestore.schema.canonical import encode, number_as_written
        from tracestore.store.exporting import write_lines

        pairs = self.preferences(where, steering=steering)
        lines = (encode(pair, sort=False, numbers=number_as_written) + b"\n" for pair in pairs)
        return write_lines(expanded(path), lines)

    def export_lake(self, folder: str | os.PathLike[str]) -> int:
        """Add what is new to a folder of partitioned Parquet, and return the number of events."""
        from tracestore.query.lake import export

        with self._snapshot() as snapshot:
            return export(snapshot, expanded(folder))
