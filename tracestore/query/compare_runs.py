"""Whole runs with one value of a column against those with another, paired by task."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from tracestore.errors import InputError, warn
from tracestore.query import arrow
from tracestore.query.attempts import TASK, read_attempts, split_columns, warn_of_inferred_forks
from tracestore.query.frame import Frame
from tracestore.query.labels import as_label
from tracestore.query.pairs import COLUMNS, Pairs, judge, match
from tracestore.query.records import Record, values_of
from tracestore.query.snapshot import Snapshot
from tracestore.query.statistics import cluster_of
from tracestore.text import nearest

_FLIPS = arrow.declare("tasks_won:texts tasks_lost:texts")
_BY_TASK = arrow.declare(
    "benchmark task variant score_a:real score_b:real delta:real runs_a:texts runs_b:texts"
)


def compare_runs(
    snapshot: Snapshot, a: str, b: str, on: str, where: str | None, by: str | None, tasks: bool
) -> pa.Table:
    if on == "task":
        raise InputError("runs are paired by task. Compare them on another column, such as agent.")
    a, b = as_label(a), as_label(b)
    split = split_columns(snapshot, by, [on, *COLUMNS, *_FLIPS])
    columns = [on, *split, *TASK, "group", "score", "output_tokens"]
    runs = read_attempts(snapshot, where, columns)
    for run in runs:
        run["side"] = None if run[on] is None else as_label(run[on])
    _check_sides(a, b, on, sorted({run["side"] for run in runs} - {None}), where)
    parts = pair_runs(runs, a, b, on, list(split))
    warn_of_inferred_forks(snapshot, where)
    source = snapshot.source(f"compare({a!r}, {b!r}, on={on!r}, where={where!r}, by={by!r})")
    if not any(parts):
        warn(
            "no task has a scored run on both sides. Runs are paired by benchmark, task and "
            "variant, and `tracestore correct` can make the first two agree."
            + " Partners must also agree on every column of --by."
            * bool(split)
        )
    if tasks:
        rows = [row for pairs in parts for row in sorted(_tasks(pairs), key=itemgetter("delta"))]
        return arrow.table(split | _BY_TASK, rows, source)
    rows = judge(parts)
    for row, pairs in zip(rows, parts, strict=True):
        row["tasks_won"] = pairs.a.first["task"][pairs.differences > 0].tolist()
        row["tasks_lost"] = pairs.a.first["task"][pairs.differences < 0].tolist()
    return arrow.table(split | COLUMNS | _FLIPS, rows, source)


def pair_runs(
    runs: Sequence[Record], a: str, b: str, on: str, split: Sequence[str] = ()
) -> list[Pairs]:
    """Pairs by task, of the runs whose `side` is a or b. Partners agree on `split` too."""
    both = [run for run in runs if run["side"] in (a, b)]
    draws = Frame.of(both, f"branch side {' '.join(TASK)}", "score output_tokens").with_labels(
        cluster=list(map(cluster_of, both)), part=list(map(values_of(*split), both))
    )
    ones = np.ones(len(draws))
    draws = draws.with_columns(
        is_a=draws.has("side", a), weight=ones, predicted_delta=ones * np.nan
    )
    return match(draws, [*(name for name in TASK if name != on), "part"], split)


def _check_sides(a: str, b: str, on: str, values: Sequence[str], where: str | None) -> None:
    if a == b:
        raise InputError(f"both sides are {a!r}. Name two different values of {on}.")
    for side in a, b:
        if side not in values:
            among = " that meets the condition" if where else ""
            cure = "Set it with `tracestore ingest --set` or `tracestore correct`."
            hint = nearest(side, values) if values else cure
            raise InputError(f"no run{among} has the {on} {side!r}. {hint}")


def _tasks(pairs: Pairs) -> list[Record]:
    columns: dict[str, list[Any]] = {name: pairs.a.first[name].tolist() for name in TASK}
    columns["delta"] = pairs.differences.tolist()
    for name, side in ("a", pairs.a), ("b", pairs.b):
        columns |= {f"score_{name}": side.mean("score").tolist(), f"runs_{name}": side.branches()}
    rows = zip(*columns.values(), strict=True)
    return [pairs.values | dict(zip(columns, row, strict=True)) for row in rows]
