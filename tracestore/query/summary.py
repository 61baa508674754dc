"""Success rates and mean costs of groups of runs."""

from collections.abc import Collection
from math import comb
from typing import NamedTuple

import pyarrow as pa

from tracestore.errors import InputError, warn
from tracestore.query import arrow
from tracestore.query.attempts import TASK, read_attempts, split_columns, warn_of_inferred_forks
from tracestore.query.labels import Wanted
from tracestore.query.records import Record, grouped, mean, values_of
from tracestore.query.select import conditions
from tracestore.query.snapshot import Snapshot
from tracestore.query.statistics import cluster_of, clustered_mean, warn_if_few
from tracestore.text import and_more, counted

_MEANS = ("steps", "input_tokens", "output_tokens", "cost")
_COLUMNS = arrow.declare(
    "runs:integer unscored:integer tasks:integer success_rate:real ci_low:real ci_high:real "
    "k:integer pass_at_k:real pass_all_k:real score:real steps:real input_tokens:real "
    "output_tokens:real cost:real"
)


class _Task(NamedTuple):
    """A group's scored attempts at one task."""

    first: Record
    attempts: int
    successes: int
    score: float | None


def summary(
    snapshot: Snapshot,
    where: str | None,
    by: str | None,
    k: int | None,
    labels: Wanted | None,
    failed: bool,
) -> pa.Table:
    if k is not None and (not isinstance(k, int) or not 1 <= k < 2**31):
        raise InputError(f"k is a number of attempts, 1 or more, not {k!r}.")
    where = conditions(where, "NOT success") if failed else where
    split = split_columns(snapshot, by, _COLUMNS)
    columns = [*split, *TASK, *_MEANS, "group", "arm", "score", "success"]
    rows, k = summarize_runs(read_attempts(snapshot, where, columns, labels), split, k, failed)
    warn_of_inferred_forks(snapshot, where)
    call = f"summary(where={where!r}, by={by!r}, k={k!r}, labels={labels!r})"
    return arrow.table(split | _COLUMNS, rows, snapshot.source(call))


def summarize_runs(
    attempts: list[Record], split: Collection[str], k: int | None, failed: bool = False
) -> tuple[list[Record], int]:
    """The rows, and the k that they use."""
    groups = grouped(attempts, values_of(*split))
    tasks = {key: _scored_tasks(runs) for key, runs in groups.items()}
    every_task = [task for each in tasks.values() for task in each]
    k = k or min((task.attempts for task in every_task), default=1)
    rows, estimates, names = [], [], []
    for key, runs in groups.items():
        row = dict(zip(split, key, strict=True)) | _counts(runs) | {"k": k}
        if scored := tasks[key]:
            rates = [task.successes / task.attempts for task in scored]
            rate = clustered_mean(rates, [cluster_of(task.first) for task in scored], share=True)
            row |= {"success_rate": rate.mean, "ci_low": rate.low, "ci_high": rate.high}
            row |= _passes(scored, k) | {"score": mean(task.score for task in scored)}
            estimates.append(rate)
            names.append(" ".join(str(value) for value in key if value is not None) or "the rest")
        rows.append(row)
    if not failed:  # A table of failures is read for its counts.
        warn_if_few(estimates, names)
    _warn(list(groups.values()), every_task, k)
    return rows, k


def _counts(runs: list[Record]) -> Record:
    row: Record = {"runs": len(runs), "unscored": sum(run["success"] is None for run in runs)}
    row["tasks"] = len(set(map(values_of(*TASK), runs)))
    return row | {name: mean(run[name] for run in runs) for name in _MEANS}


def _scored_tasks(runs: list[Record]) -> list[_Task]:
    scored = (run for run in runs if run["success"] is not None)
    return [
        _Task(
            each[0],
            len(each),
            sum(bool(run["success"]) for run in each),
            mean(run["score"] for run in each),
        )
        for each in grouped(scored, values_of(*TASK)).values()
    ]


def _passes(tasks: list[_Task], k: int) -> Record:
    """Leaving out the tasks with too few attempts would give the rates of another benchmark."""
    if any(task.attempts < k for task in tasks):
        return {}
    some, every = [], []
    for task in tasks:
        ways = comb(task.attempts, k)  # to choose k of the attempts
        some.append((ways - comb(task.attempts - task.successes, k)) / ways)
        every.append(comb(task.successes, k) / ways)
    return {"pass_at_k": mean(some), "pass_all_k": mean(every)}


def _warn(groups: list[list[Record]], tasks: list[_Task], k: int) -> None:
    if short := sorted({task.first["task"] for task in tasks if task.attempts < k}):
        warn(
            f"pass_at_k and pass_all_k are empty where a task has fewer than "
            f"{counted(k, 'scored attempt')}: {and_more(short, 3)}. "
            "Lower k, or leave those tasks out with --where."
        )
    if any(len({run["arm"] for run in runs}) > 1 for runs in groups):
        warn("a row mixes runs of several arms. Add arm to --by to keep them apart.")
