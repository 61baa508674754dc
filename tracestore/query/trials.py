"""The branches that have an arm, read once as columns for every figure that is made of them.

The views `trials` and `cells` define the same things, and the tests compare the two.
A run or a fork has many branches, so what they share is read only once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tracestore.query.frame import Column, Frame, integers, means
from tracestore.query.select import conditions
from tracestore.query.snapshot import Snapshot
from tracestore.query.statistics import cluster_of
from tracestore.query.views.branches import AFTER_A_STEP, IS_DRAW

_BRANCHES = """SELECT b.arm, b.score, count(*), {lists}
    FROM the_branches b JOIN names n ON n.branch = b.branch {chosen}
    WHERE NOT b.hidden AND b.arm IS NOT NULL GROUP BY b.arm, b.score"""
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
_FORKS = """SELECT {lists} FROM log fork
    LEFT JOIN log next ON next.branch = fork.branch AND next.depth = fork.depth + 1
    AND next.position <= {last} WHERE fork.position IN ({{}})"""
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
        own, runs = _branches(snapshot, where), _runs(snapshot)
        own |= runs.take(np.searchsorted(runs["position"], own["run_position"]))
        own |= _forks(snapshot, own["fork_position"])
        own = own.with_columns(
            is_draw=own["is_draw"] & own["is_after_a_step"],
            predicted_delta=np.where(own["is_run"], own["predicted_delta"], np.nan),
        )
        return cls(runs, own)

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


def _branches(snapshot: Snapshot, where: str | None) -> Frame:
    """A database hands over a few long lists much faster than a row for each branch."""
    bits = " + ".join(_bit(test, place) for place, test in enumerate(_FLAGS.values()))
    listed = "b.run", "coalesce(b.fork, 0)", "coalesce(b.output_tokens, -1)", f"({bits})"
    lists = [snapshot.dialect.lines("n.name"), *map(snapshot.dialect.listed, listed)]
    chosen = ""
    if condition := conditions(where):
        chosen = f"JOIN (SELECT position FROM trials WHERE {condition}) c ON c.position = b.branch"
    with snapshot.cursor(_BRANCHES.format(lists=", ".join(lists), chosen=chosen)) as cursor:
        groups = cursor.fetchall()
    arms, scores, sizes, lines, *numbers = zip(*groups, strict=True) if groups else [()] * 8
    run, fork, tokens, flags = map(integers, numbers)
    names = [name for text in lines for name in text.split("\n")]
    shared = Frame({"score": np.array(scores, float)}).with_labels(arm=arms)
    found = shared.take(np.arange(len(groups)).repeat(np.array(sizes, np.intp))).with_columns(
        branch=np.array(names, object),
        run_position=run,
        fork_position=fork,
        output_tokens=np.where(tokens < 0, np.nan, tokens),
        **{flag: flags & 1 << n > 0 for n, flag in enumerate(_FLAGS)},
    )
    return found.take(np.array(sorted(range(len(names)), key=names.__getitem__), np.intp))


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
    d, listed = snapshot.dialect, ("fork.position", "fork.step", _bit(AFTER_A_STEP, 0))
    lists = ", ".join([d.lines(d.hex("fork.id")), *map(d.listed, listed)])
    query = _FORKS.format(lists=lists, last=snapshot.position)
    found = snapshot.transaction.rows_in(query, np.unique(positions[positions > 0]).tolist())
    lines, *numbers = zip(("", "0", "-1", "0"), *found, strict=True)
    seen, steps, is_after = map(integers, numbers)
    forks = Frame({"is_run": seen == 0, "step": steps, "is_after_a_step": is_after == 1})
    forks = forks.with_labels(fork_event=[None, *"\n".join(lines).split()])
    order = np.argsort(seen)
    return forks.take(order[np.searchsorted(seen, positions, sorter=order)])


def _bit(test: str, place: int) -> str:
    return f"(CASE WHEN {test} THEN {1 << place} ELSE 0 END)"


def _promise(value: Any) -> float | None:
    """A log's meta may hold anything under this name."""
    try:
        return None if value is None else float(value)
    except (TypeError, ValueError):
        return None
