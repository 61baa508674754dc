"""The branches that have an arm, read once as columns for every figure that is made of them.

The views `trials` and `cells` define the same things, and the tests compare the two.
A run or a fork has many branches, so what they share is read only once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tracestore.query.frame import Column, Frame, means
from tracestore.query.select import conditions
from tracestore.query.snapshot import Snapshot
from tracestore.query.statistics import cluster_of
from tracestore.query.views.branches import AFTER_A_STEP, IS_DRAW

_BRANCHES = """SELECT n.name, b.arm, b.score, b.output_tokens, b.run, coalesce(b.fork, 0),
    {} FROM the_branches b JOIN names n ON n.branch = b.branch"""
_FLAGS = {
    "success": "b.success",
    "has_ended": "b.outcome IS NOT NULL",
    "is_reviewed": "b.granted IS NOT NULL",
    "is_direct": "b.parent = b.run",
    "is_draw": IS_DRAW,
}
_RUNS = """SELECT r.branch AS position, n.name AS run, r.benchmark, r.agent, r.task, r.variant,
    r.cluster AS "group", r.steps, r.score AS reference_score, r.success AS reference_success,
    CASE WHEN r.arm IS NOT NULL THEN {} END AS predicted_delta
    FROM the_branches r JOIN names n ON n.branch = r.branch
    WHERE r.parent IS NULL AND NOT r.hidden ORDER BY r.branch"""
_FORKS = f"""SELECT fork.position, {{}}, fork.step, {AFTER_A_STEP} FROM log fork
    LEFT JOIN log next ON next.branch = fork.branch AND next.depth = fork.depth + 1
    AND next.position <= {{}} WHERE fork.position IN ({{{{}}}})"""
_RUN_LABELS = "run benchmark agent task variant"


@dataclass(frozen=True)
class Trials:
    runs: Frame
    """Every run, whether or not it has an arm."""
    branches: Frame
    """In the order of their names, with their runs' columns."""

    @classmethod
    def read(cls, snapshot: Snapshot, where: str | None = None) -> "Trials":
        """`where` is a condition on the view `trials`."""
        flags = (
            f"CASE WHEN {test} THEN {1 << n} ELSE 0 END" for n, test in enumerate(_FLAGS.values())
        )
        query = _BRANCHES.format(" + ".join(flags))
        if condition := conditions(where):
            query += (
                f" JOIN (SELECT position FROM trials WHERE {condition}) c ON c.position = b.branch"
            )
        query += " WHERE NOT b.hidden AND b.arm IS NOT NULL ORDER BY n.name"
        with snapshot.cursor(query) as cursor:
            rows = np.array(cursor.fetchall(), object).reshape(-1, 7)
        name, arm, score, tokens, run, fork, bits = rows.T
        own = Frame(
            {
                "branch": name.copy(),
                "score": score.astype(float),
                "output_tokens": tokens.astype(float),
            }
        )
        bits = bits.astype(int)
        own |= Frame({flag: bits & 1 << n > 0 for n, flag in enumerate(_FLAGS)})
        runs = _runs(snapshot)
        own |= runs.take(np.searchsorted(runs["position"], run.astype(int)))
        own |= _forks(snapshot, fork.astype(int))
        own = own.with_columns(
            is_draw=own["is_draw"] & own["is_after_a_step"],
            predicted_delta=np.where(own["is_run"], own["predicted_delta"], np.nan),
        )
        return cls(runs, own.with_labels(arm=arm.tolist()))

    def of_runs(self, names: Sequence[str]) -> "Trials":
        return Trials(*(rows.take(rows.has("run", *names)) for rows in (self.runs, self.branches)))

    @cached_property
    def draws(self) -> Frame:
        """The continuations that belong to a cell, whether or not they have a score."""
        return self.branches.take(self.branches["is_draw"])

    @cached_property
    def cells(self) -> Frame:
        """The measured cells of the outcome table, by run, step and arm."""
        draws = self.draws.take(~np.isnan(self.draws["score"]))
        firsts, cell = draws.groups("run", "step", "arm")
        cells = draws.take(firsts)
        return cells.with_columns(
            delta=means(draws["score"], cell, len(cells)) - cells["reference_score"],
            success_rate=means(draws["success"].astype(float), cell, len(cells)),
        )


def _runs(snapshot: Snapshot) -> Frame:
    d = snapshot.dialect
    meta = f"(SELECT {d.payload('e.meta')} FROM log e WHERE e.position = r.branch)"
    runs = snapshot.records(_RUNS.format(d.text(meta, "predicted_delta")))
    for run in runs:
        run |= {"predicted_delta": _promise(run["predicted_delta"]), "cluster": cluster_of(run)}
    numbers = "position steps reference_score reference_success predicted_delta"
    return Frame.of(runs, f"{_RUN_LABELS} cluster", numbers)


def _forks(snapshot: Snapshot, positions: Column) -> Frame:
    """A row for each of these positions, among which 0 stands for a run."""
    seen, place = np.unique(np.append(positions, 0), return_inverse=True)
    query = _FORKS.format(snapshot.dialect.hex("fork.id"), snapshot.position)
    rows = [(0, None, -1, False), *sorted(snapshot.transaction.rows_in(query, seen[1:].tolist()))]
    _, ids, steps, is_after = zip(*rows, strict=True)
    forks = Frame({"step": np.array(steps), "is_after_a_step": np.array(is_after, bool)})
    return forks.with_columns(is_run=seen == 0).with_labels(fork_event=ids).take(place[:-1])


def _promise(value: Any) -> float | None:
    """A log's meta may hold anything under this name."""
    try:
        return None if value is None else float(value)
    except (TypeError, ValueError):
        return None
