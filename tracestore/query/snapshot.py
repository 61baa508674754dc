"""Queries over the views, all against one state of the log."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from tracestore.db.tables import branch_state
from tracestore.errors import InputError
from tracestore.log.branch_state import STATE_FIELDS, BranchState, state_values, storable
from tracestore.log.eventlog import EventLog
from tracestore.log.reader import Reader
from tracestore.log.rebuild import project
from tracestore.log.resolve import find_run
from tracestore.log.rows import Row
from tracestore.query import arrow
from tracestore.query.dialects import DIALECTS, SqliteFunctions
from tracestore.query.read_only import RefusedError, explain, guarded
from tracestore.query.views import View, views
from tracestore.schema.kinds import CODES

_FIRST_ROWS, _MOST_ROWS, _BATCH_BYTES = 16, 32_768, 2**24

_CHANGED_RUNS = """SELECT DISTINCT run FROM branch_state WHERE run <= {0}
    AND branch IN (SELECT branch FROM log WHERE position > {0})"""
_OF_RUN = """branch IN (SELECT branch FROM branch_state WHERE run = ?)
    AND position + 0 > ? AND position + 0 <= ? ORDER BY position + 0"""


@contextmanager
def open_snapshot(
    log: EventLog, as_of: int | None = None, run: str | None = None
) -> Iterator["Snapshot"]:
    """The log as it stands or stood, and with `run` only that run's part of it."""
    with log.reader() as reader:
        snapshot = Snapshot(reader, as_of)
        if run is not None:
            opening = find_run(reader, run)
            snapshot.narrow(opening, opening)
        yield snapshot


class Snapshot:
    """It must not outlive its reader's transaction."""

    def __init__(self, reader: Reader, as_of: int | None = None) -> None:
        self.reader, self.transaction = reader, reader.transaction
        self.dialect = DIALECTS[self.transaction.dialect]
        self.views = views(self.transaction.dialect)
        self.position: int = self.transaction.one("SELECT max(position) FROM log")[0] or 0
        self._log, self._branches = "SELECT * FROM log", "SELECT * FROM branch_state"
        self._hint, self._runs = self.dialect.inline, "TRUE"
        self.is_past = as_of is not None and as_of != self.position
        if as_of is not None and self.is_past:
            self._go_back(as_of)

    def narrow(self, first: int, last: int) -> None:
        """Show only the runs that opened between two positions, and read no others."""
        self._runs = f"run = {first}" if first == last else f"run BETWEEN {first} AND {last}"

    def narrow_to_annotations(self) -> None:
        """Find them once, where several queries would each pass over every outcome to do so."""
        query = f"SELECT position FROM the_log WHERE depth IS NULL AND kind = {CODES['annotation']}"
        listed = ", ".join(str(row["position"]) for row in self.records(query))
        self._log = f"SELECT * FROM log WHERE position IN ({listed or 'NULL'})"

    def source(self, query: str) -> dict[str, str]:
        """The metadata of a table made here."""
        return {arrow.QUERY: storable(query) or "", arrow.POSITION: str(self.position)}

    def select(
        self,
        view: str,
        where: str | None = None,
        *,
        columns: Iterable[str] | None = None,
        order: str | None = None,
    ) -> str:
        """The query for a view's rows, in their usual order."""
        listed = "*" if columns is None else ", ".join(f'"{name}"' for name in columns)
        condition = f" WHERE ({where}\n)" if where and where.strip() else ""
        return f"SELECT {listed} FROM {view}{condition} ORDER BY {order or self.views[view].order}"

    def named_in(self, query: str) -> dict[str, View]:
        words = set(re.findall(r"\w+", query.lower()))
        return {name: view for name, view in self.views.items() if name in words}

    def table(self, query: str, kinds: arrow.Kinds) -> pa.Table:
        with self.cursor(query) as cursor:
            found = [arrow.batch(kinds, rows) for rows in batches(cursor)]
        return pa.Table.from_batches(found, arrow.schema(kinds, self.source(query)))

    def records(self, query: str) -> list[dict[str, Any]]:
        with self.cursor(query) as cursor:
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    @contextmanager
    def cursor(
        self, query: str, timeout: float | None = None, values: Sequence[Any] = ()
    ) -> Iterator[Any]:
        """Run a query that may name views, and that a person may have written."""
        if storable(query) != query:
            raise InputError("the query holds NUL or bytes that are not UTF-8. Remove them.")
        used, inline = self.named_in(query), self.dialect.inline
        parts = [f"the_log AS {inline} ({self._log})"]
        parts += [
            f"the_branches AS {self._hint} (SELECT * FROM ({self._branches}) b WHERE {self._runs})"
        ]
        parts += [f"{name} AS {inline} ({view.sql})" for name, view in used.items()]
        if not query.lstrip().lower().startswith("select"):
            query = f"SELECT * FROM ({query}\n) answer"  # It may have a WITH of its own.
        is_sqlite = self.transaction.dialect == "sqlite"
        functions = SqliteFunctions(self.transaction.driver) if is_sqlite else None
        try:
            statement = f"WITH {', '.join(parts)}\n{query}"
            with guarded(self.transaction, statement, timeout, values) as cursor:
                yield cursor
        except RefusedError as error:
            raise explain(str(error), used) from None
        finally:
            if functions:
                functions.forget()

    def _go_back(self, position: int) -> None:
        if not isinstance(position, int) or not 0 <= position <= self.position:
            raise InputError(
                f"the log has no position {position!r}. Choose from 0 to {self.position}."
            )
        self.position, self._hint = position, ""
        self.views = views(self.transaction.dialect, past=True)
        self._log += f" WHERE position <= {position}"
        self._branches = branches_at(self.reader, position)


def batches(cursor: Any) -> Iterator[Sequence[Sequence[Any]]]:
    """A cursor's rows, in batches whose size follows the size of the rows."""
    wanted = _FIRST_ROWS
    while rows := cursor.fetchmany(wanted):
        yield rows
        sample = rows[:: 1 + len(rows) // 64]
        size = sum(len(cell) for row in sample for cell in row if isinstance(cell, str | bytes))
        # The first rows may be much smaller than those to come.
        wanted = max(1, min(_MOST_ROWS, 4 * wanted, _BATCH_BYTES * len(sample) // (size + 1)))


def literal(text: str) -> str:
    """Text as a constant in SQL."""
    return "'" + (storable(text) or "").replace("'", "''") + "'"


def rows_of_run(reader: Reader, run: int, after: int, last: int) -> list[Row]:
    """Adding 0 keeps the planner on the index of branches."""
    return reader.select(_OF_RUN, run, after, last)


def branches_at(reader: Reader, position: int) -> str:
    """A query that stands for `branch_state`. Only runs that have changed since are folded anew."""
    transaction, changed = reader.transaction, _CHANGED_RUNS.format(position)
    states: list[BranchState] = []
    for (run,) in transaction.rows(changed):
        states += project(reader, [rows_of_run(reader, run, 0, position)]).values()
    engine = transaction.connection.dialect
    types = {name: branch_state.c[name].type.compile(engine) for name in STATE_FIELDS}
    folded = DIALECTS[transaction.dialect].constants(
        transaction.driver,
        {name: kind.partition(" COLLATE")[0] for name, kind in types.items()},
        list(map(state_values, states)),
    )
    return f"""SELECT {", ".join(STATE_FIELDS)} FROM branch_state
        WHERE branch <= {position} AND run NOT IN ({changed}) UNION ALL {folded}"""
