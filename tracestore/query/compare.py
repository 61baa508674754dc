"""One arm against another, over pairs that share a fork or a task."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tracestore.errors import InputError, warn
from tracestore.query import arrow
from tracestore.query.frame import Frame
from tracestore.query.pairs import COLUMNS, judge, match
from tracestore.query.records import Record, values_of
from tracestore.query.samples import Weights, retries
from tracestore.query.select import column_names, conditions
from tracestore.query.snapshot import Snapshot, literal
from tracestore.query.trials import Trials
from tracestore.text import nearest

_KEY = ("fork_event", "benchmark", "agent", "task", "variant")


def compare(snapshot: Snapshot, a: str, b: str, where: str | None, by: str | None) -> pa.Table:
    view = snapshot.views["trials"]
    split = column_names(view, by) if by else []
    if clash := [name for name in split if name in COLUMNS or name == "arm"]:
        raise InputError(f"a comparison cannot be split by {clash[0]}. Choose another column.")
    _check_arms(snapshot, a, b)
    condition = conditions(where, f"arm IN ({literal(a)}, {literal(b)})")
    found = Trials.read(snapshot, condition).branches
    if split:
        parts = snapshot.records(snapshot.select("trials", condition, columns={*split, "draw"}))
        found |= Frame.of(parts, "draw").with_labels(part=list(map(values_of(*split), parts)))
    if not len(found):
        warn("no branch of either arm meets the condition.")
    rows = compare_arms(found, a, Weights.read(snapshot), split)
    kinds = {name: view.kinds[name] for name in split} | COLUMNS
    call = f"compare({a!r}, {b!r}, where={where!r}, by={by!r})"
    return arrow.table(kinds, rows, snapshot.source(call))


def compare_arms(
    branches: Frame, a: str, weights: Weights, split: Sequence[str] = ()
) -> list[Record]:
    """The rows of a comparison, from the branches of both arms."""
    direct = branches["is_direct"]
    cells = np.flatnonzero(direct)[~retries(branches.take(direct))]
    others = np.flatnonzero(~direct)
    weight = np.append(weights.weigh(branches.take(cells)), np.ones(len(others)))
    draws = branches.take(np.append(cells, others))
    draws = draws.with_columns(weight=weight, is_a=draws.has("arm", a)).take(weight > 0)
    return judge(match(draws, [*_KEY, *["draw"] * ("draw" in split)], split))


def _check_arms(snapshot: Snapshot, a: str, b: str) -> None:
    if a == b:
        raise InputError(f"both arms are {a!r}. Name two different arms.")
    query = "SELECT DISTINCT arm FROM the_branches WHERE NOT hidden AND arm IS NOT NULL"
    arms = sorted(row["arm"] for row in snapshot.records(query))
    for arm in a, b:
        if arm not in arms:
            hint = nearest(arm, arms) if arms else "No branch of this store has an arm."
            raise InputError(f"there is no arm {arm!r}. {hint}")
