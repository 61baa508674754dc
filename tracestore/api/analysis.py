"""Questions that take more than a view: comparisons, revisions, search, diffs, trees and totals."""

from typing import TYPE_CHECKING

from tracestore.api.tables import Querying
from tracestore.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa


class Analysis(Querying):
    def compare(
        self,
        a: str,
        b: str,
        *,
        where: str | None = None,
        by: str | None = None,
        as_of: int | None = None,
    ) -> "pa.Table":
        """Arm `a` against arm `b`, in pairs, with a sign test and a cluster bootstrap.

        `where` and `by` take the columns of `branches` and `ledger`. `by` gives a row for each
        value of one column or several, as in `benchmark,agent`; a pair has the value of `a`.
        """
        from tracestore.query.comparing import compare

        with self._snapshot(as_of) as snapshot:
            return compare(snapshot, a, b, where, by)

    def revisions(
        self,
        where: str | None = None,
        *,
        within: int | None = None,
        forks: bool = False,
        as_of: int | None = None,
    ) -> "pa.Table":
        """ControlScope's accounting, a row per arm. `within` counts successes in so many calls.

        With `forks`, a row per fork point and continuation instead: whether a repair was
        available, which was selected, and the selection gap.
        """
        from tracestore.query.revisions import by_arm, by_fork

        if forks and within is not None:
            raise InputError("`within` counts per arm, so it does not go with `forks`.")
        with self._snapshot(as_of) as snapshot:
            return by_fork(snapshot, where) if forks else by_arm(snapshot, where, within)

    def search(
        self,
        text: str,
        *,
        where: str | None = None,
        kind: str | None = None,
        limit: int | None = None,
        as_of: int | None = None,
    ) -> "pa.Table":
        """The events that hold this literal text, in any case, oldest first.

        `where` picks branches. The first search after an ingest extends the index.
        """
        from tracestore.query.searching import catch_up, search

        catch_up(self._database)
        with self._snapshot(as_of) as snapshot:
            return search(snapshot, text, where, kind, limit)

    def diff(self, a: str, b: str) -> "pa.Table":
        """Two paths aligned step by step: `change, kind, step_a, step_b, a, b, id_a, id_b`.

        The first row is the last `shared` event, if any. Then events are `same`, `changed`,
        `removed` (only in `a`) or `added`. The last six rows have no IDs: their kinds are
        `score`, `steps`, `calls`, `input_tokens`, `output_tokens` and `cost`.
        """
        from tracestore.query.diffing import diff

        with self._reader() as reader:
            return diff(reader, a, b)

    def tree(self, branch: str | None = None) -> "pa.Table":
        """Every run, or the one that holds `branch`, with its forks and sub-agents, depth first.

        `level` is a row's depth in the tree. A sub-agent has no `parent`, but `spawned_by`.
        """
        from tracestore.query import arrow
        from tracestore.query.tree import COLUMNS, tree

        with self._snapshot() as snapshot:
            rows = tree(snapshot.reader, branch)
            return arrow.table(COLUMNS, rows, snapshot.source(f"tree({branch!r})"))

    def stats(self, *, as_of: int | None = None) -> "pa.Table":
        """One row of what the store holds. `position` is what `as_of` takes to return here."""
        from tracestore.query.contents import stats

        with self._snapshot(as_of) as snapshot:
            return stats(snapshot, with_size=as_of is None)
