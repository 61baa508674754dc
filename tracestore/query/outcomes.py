"""The stepwise outcome table and its coverage.

The view `sot` defines the table, and serves every filter. A database spends most of that view's
time on sorting and on handing over rows. For the whole table it therefore gives lists of numbers
as text and NumPy does the rest, which is many times faster and is tested against the view.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from tracestore.log.resolve import find_run
from tracestore.query import arrow
from tracestore.query.frame import integers
from tracestore.query.select import conditions, read_view
from tracestore.query.snapshot import Snapshot
from tracestore.query.views.branches import AFTER_A_STEP, DRAWS, IS_DRAW

_RUNS = """SELECT name, task, benchmark, agent, branch, score
    FROM names JOIN branch_state USING (branch) WHERE branch IN ({})"""
_LABELS = arrow.declare("run task benchmark agent")


def outcome_table(snapshot: Snapshot, where: str | None, run: str | None) -> pa.Table:
    if where is None and run is None and not snapshot.is_past:
        return whole_table(snapshot)
    return read_view(snapshot, "sot", conditions(where, run=run))


def coverage(snapshot: Snapshot, where: str | None, run: str | None) -> pa.Table:
    """The snapshot must hold every run, since the others tell which arms this one lacks."""
    if run is not None:
        find_run(snapshot.reader, run)
    return read_view(snapshot, "coverage", conditions(where, run=run))


def whole_table(snapshot: Snapshot) -> pa.Table:
    kinds, metadata = snapshot.views["sot"].kinds, snapshot.source(snapshot.select("sot"))
    arms, arm_of_draw, fork_of_draw, scores = _draws(snapshot)
    seen, fork = np.unique(fork_of_draw, return_inverse=True)
    positions, run_of_fork, step_of_fork = _forks_after_a_step(snapshot, seen.tolist())
    if not len(positions):
        return arrow.table(kinds, [], metadata)
    branches, run_of_fork = np.unique(run_of_fork, return_inverse=True)
    runs = sorted(snapshot.transaction.rows_in(_RUNS, branches.tolist()))
    run_of_fork = np.argsort([run[4] for run in runs])[run_of_fork]

    # Number each draw's cell so that the numbers sort by run, step and arm.
    order = np.lexsort((step_of_fork, run_of_fork))
    point_of_fork = np.full(len(seen), -1)
    point_of_fork[np.searchsorted(seen, positions[order])] = np.arange(len(order))
    numbers = point_of_fork[fork] * len(arms) + arm_of_draw
    numbers, scores = numbers[numbers >= 0], scores[numbers >= 0]
    cells, cell, count = np.unique(numbers, return_inverse=True, return_counts=True)
    point, arm = np.divmod(cells, len(arms))
    run = run_of_fork[order[point]]

    least = np.full(len(cells), np.inf)
    np.minimum.at(least, cell, scores)
    with np.errstate(all="ignore"):  # NaN stands for null.
        score = np.bincount(cell, scores) / count
        shifted = scores - least[cell]
        spread = np.bincount(cell, shifted**2) - np.bincount(cell, shifted) ** 2 / count
        stderr = np.sqrt(abs(spread) / (count * (count - 1)))
    reference = np.array([each[5] for each in runs], float)[run]
    delta, rewind = score - reference, np.full(len(order), np.nan)
    if "rewind" in arms:
        control = arm == arms.index("rewind")
        rewind[point[control]] = delta[control]

    labels = arrow.batch(_LABELS, [each[:4] for each in runs]).take(arrow.numbers(run))
    names = arrow.batch({"arm": "text"}, [(name,) for name in arms]).take(arrow.numbers(arm))
    figures = count, score, reference, delta, delta - rewind[point], stderr
    columns = [*labels.columns, arrow.numbers(step_of_fork[order[point]]), *names.columns]
    columns += map(arrow.numbers, figures)
    return pa.Table.from_arrays(columns, schema=arrow.schema(kinds, metadata))


def _draws(snapshot: Snapshot) -> tuple[list[str], Any, Any, Any]:
    """The arms in order, and for each draw its arm's place there, its fork and its score."""
    groups = snapshot.transaction.rows(draws_query(snapshot))
    labels, scores, sizes, forks = zip(*groups, strict=True) if groups else [()] * 4
    places = {arm: place for place, arm in enumerate(sorted(set(labels)))}
    counts = np.array(sizes, np.int64)
    arms = np.array([places[arm] for arm in labels], np.int64).repeat(counts)
    return list(places), arms, integers(forks), np.array(scores, float).repeat(counts)


def draw_names(snapshot: Snapshot) -> list[str]:
    """The continuations that are draws of a cell, whether or not they have a score."""
    query = f"SELECT name FROM names WHERE branch IN (SELECT b.branch FROM {DRAWS})"
    return [row["name"] for row in snapshot.records(query)]


def draws_query(snapshot: Snapshot) -> str:
    """Scores mostly take few values, so a row for each is far fewer than a row for each draw."""
    return f"""SELECT arm, score, count(*), {snapshot.dialect.listed("fork")} FROM branch_state b
        WHERE {IS_DRAW} AND score IS NOT NULL GROUP BY arm, score ORDER BY arm, score"""


def _forks_after_a_step(snapshot: Snapshot, forks: list[int]) -> list[Any]:
    """Their positions, runs and steps."""
    lists = map(snapshot.dialect.listed, ("fork.position", "fork.branch", "fork.step"))
    query = f"""SELECT {", ".join(lists)} FROM log fork
        LEFT JOIN log next ON next.branch = fork.branch AND next.depth = fork.depth + 1
        WHERE {AFTER_A_STEP} AND fork.position IN ({{}})"""
    found = snapshot.transaction.rows_in(query, forks)
    return [integers(row[column] for row in found) for column in range(3)]
