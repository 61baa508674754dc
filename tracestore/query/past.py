"""The branch projection as it stood at an earlier position of the log."""

from tracestore.query.dialects import DIALECTS
from tracestore.store.branches import STATE_FIELDS, Branch, state_values
from tracestore.store.projecting import project
from tracestore.store.reading import Reader
from tracestore.store.rows import Row
from tracestore.store.tables import branch_state

_CHANGED_RUNS = """SELECT DISTINCT run FROM branch_state WHERE run <= {0}
    AND branch IN (SELECT branch FROM log WHERE position > {0})"""
_OF_RUN = """branch IN (SELECT branch FROM branch_state WHERE run = ?)
    AND position + 0 > ? AND position + 0 <= ? ORDER BY position + 0"""


def rows_of_run(reader: Reader, run: int, after: int, last: int) -> list[Row]:
    """Adding 0 keeps the planner on the index of branches."""
    return reader.select(_OF_RUN, run, after, last)


def branches_at(reader: Reader, position: int) -> str:
    """A query that stands for `branch_state`. Only runs that have changed since are folded anew."""
    transaction, changed = reader.transaction, _CHANGED_RUNS.format(position)
    states: list[Branch] = []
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
