"""`Store`, put together from one part per subject. Parts import heavy libraries late."""

from tracestore.api.analysis import Analysis
from tracestore.api.correcting import Correcting
from tracestore.api.displaying import Displaying
from tracestore.api.exporting import Exporting
from tracestore.api.ingesting import Ingesting
from tracestore.api.maintenance import Maintenance
from tracestore.api.reading import Reading
from tracestore.api.steering import Steering
from tracestore.api.tables import Tables
from tracestore.api.writing import Writing


class Store(
    Ingesting,
    Exporting,
    Steering,
    Reading,
    Writing,
    Tables,
    Analysis,
    Maintenance,
    Correcting,
    Displaying,
):
    """An event log in a SQLite file or a PostgreSQL database.

    The location defaults to `$TRACESTORE_URL`, then `tracestore.db`. The first write creates the
    store. One object may be shared by threads, and many processes may write at once.

    A `ref` is an event's ID, `BRANCH`, `BRANCH@3` or `BRANCH@c7`. `where` is a SQL condition on a
    table's columns. `as_of` is a position in the log, as `stats` gives it: the table is then as it
    stood when that event was the last.
    """
