"""The tables that are projected from the log."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from tracestore.api.base import StoreBase
from tracestore.errors import InputError
from tracestore.paths import expanded

if TYPE_CHECKING:
    import pyarrow as pa

    from tracestore.query.snapshot import Snapshot


class Querying(StoreBase):
    @contextmanager
    def _snapshot(self, as_of: int | None = None, run: str | None = None) -> Iterator["Snapshot"]:
        from tracestore.query.listing import find_run
        from tracestore.query.snapshot import Snapshot

        with self._reader() as reader:
            snapshot = Snapshot(reader, as_of)
            if run is not None:
                opening = find_run(reader, run)
                snapshot.narrow(opening, opening)
            yield snapshot


class Tables(Querying):
    def branches(
        self,
        where: str | None = None,
        *,
        task: str | None = None,
        arm: str | None = None,
        failed: bool = False,
        tool: str | None = None,
        sort: str | None = None,
        limit: int | None = None,
        as_of: int | None = None,
    ) -> "pa.Table":
        """A row per branch. Its counts cover the whole path, and so does `tool`.

        `sort` lists columns, each with `-` before it to descend: `-score,steps`.
        """
        from tracestore.query.listing import conditions, has_called

        called = None if tool is None else has_called(tool)
        where = conditions(where, "NOT success" if failed else None, called, task=task, arm=arm)
        return self._view("branches", where, as_of, sort, limit)

    def ledger(
        self,
        where: str | None = None,
        *,
        sort: str | None = None,
        limit: int | None = None,
        as_of: int | None = None,
    ) -> "pa.Table":
        """A row per continuation, scored against its parent."""
        return self._view("ledger", where, as_of, sort, limit)

    def sot(
        self, where: str | None = None, *, run: str | None = None, as_of: int | None = None
    ) -> "pa.Table":
        """The stepwise outcome table: a row per run, step and arm that was measured."""
        from tracestore.query.listing import conditions, read_view
        from tracestore.query.outcomes import whole_table

        with self._snapshot(as_of, run) as snapshot:
            if where is None and run is None and not snapshot.is_past:
                return whole_table(snapshot)
            return read_view(snapshot, "sot", conditions(where, run=run))

    def sot_coverage(
        self, where: str | None = None, *, run: str | None = None, as_of: int | None = None
    ) -> "pa.Table":
        """A row per run, non-terminal step and arm: `measured`, `errored` or `missing`."""
        from tracestore.query.listing import conditions, find_run, read_view

        with self._snapshot(as_of) as snapshot:  # Other runs tell which arms this one lacks.
            if run is not None:
                find_run(snapshot.reader, run)
            return read_view(snapshot, "coverage", conditions(where, run=run))

    def sot_summary(
        self, where: str | None = None, *, run: str | None = None, as_of: int | None = None
    ) -> "pa.Table":
        """Per arm, recovery on failed runs and harm on successful ones, raw and net of rewinds."""
        from tracestore.query.effects import effects

        with self._snapshot(as_of, run) as snapshot:
            return effects(snapshot, where)

    def sql(
        self, query: str, *, as_of: int | None = None, timeout: float | None = None
    ) -> "pa.Table":
        """Run one SELECT over the views. It cannot write. `timeout` is in seconds."""
        from tracestore.query.answers import answer

        with self._snapshot(as_of) as snapshot, answer(snapshot, query, timeout) as rows:
            return rows.read_all()

    def views(self, name: str | None = None) -> "pa.Table":
        """The columns that `sql` can read: `view, column, type, meaning, about`."""
        from tracestore.query.listing import describe_views

        return describe_views(name)

    def save(
        self,
        table: "pa.Table | str",
        path: str | os.PathLike[str],
        *,
        engine: str = "pyarrow",
        as_of: int | None = None,
    ) -> int:
        """Write a table, or a query's rows without holding them all, and return how many.

        The suffix picks Parquet, CSV or JSON Lines. A Parquet file records the log's digest and
        the query, and `engine` may be `fastparquet`. An old file stays until the new is complete.
        """
        from tracestore.query import files
        from tracestore.query.answers import answer
        from tracestore.query.arrow import POSITION
        from tracestore.store.digesting import log_digest

        if as_of is not None and not isinstance(table, str):
            raise InputError("this table is made already. Give `as_of` to the method that made it.")
        target = expanded(path)
        files.check_target(target, engine)
        with ExitStack() as stack:
            if isinstance(table, str):
                snapshot = stack.enter_context(self._snapshot(as_of))
                rows = stack.enter_context(answer(snapshot, table))
            else:
                rows = table.to_reader(max_chunksize=32_768)
            metadata = {k.decode(): v.decode() for k, v in (rows.schema.metadata or {}).items()}
            if target.suffix.lower() == ".parquet":
                with self._reader() as reader:
                    metadata[files.DIGEST] = log_digest(reader, int(metadata.get(POSITION, 2**62)))
            return files.write(rows, target, engine, metadata)

    def _view(
        self,
        name: str,
        where: str | None,
        as_of: int | None,
        sort: str | None = None,
        limit: int | None = None,
    ) -> "pa.Table":
        from tracestore.query.listing import read_view

        with self._snapshot(as_of) as snapshot:
            return read_view(snapshot, name, where, sort, limit)
