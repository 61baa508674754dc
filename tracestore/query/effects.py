"""What each arm did on the whole: the means of the outcome table, with their intervals."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tracestore.query import arrow
from tracestore.query.frame import Frame
from tracestore.query.records import Record
from tracestore.query.samples import REWIND, Weights, retries
from tracestore.query.select import conditions
from tracestore.query.snapshot import Snapshot, literal
from tracestore.query.statistics import (
    Clusters,
    Estimate,
    cluster_of,
    holm,
    sign_flip_test,
    warn_if_few,
)
from tracestore.query.trials import Trials

MEANS = ("recovery", "net_recovery", "harm", "net_harm", "delta", "net_delta")
_COLUMNS = arrow.declare(
    "benchmark agent arm failed_cells:integer recovery:real net_recovery:real "
    "successful_cells:integer harm:real net_harm:real delta:real net_delta:real "
    + "".join(f"{name}_low:real {name}_high:real " for name in MEANS)
    + "clusters:integer p_value:real p_adjusted:real"
)
_LABELS, _NUMBERS = "run benchmark agent arm cluster", "delta success_rate reference_success"


def effects(snapshot: Snapshot, where: str | None) -> pa.Table:
    if conditions(where):  # It may name any column, and may leave out the cells' controls.
        # Both come from one view, so that draws are summed in one order and a rewind nets to 0.
        cells, controls = (_read(snapshot, each) for each in (where, f"arm = {literal(REWIND)}"))
    else:
        cells = controls = Trials.read(snapshot).cells
    rows = summarize(cells, controls, Weights.read(snapshot))
    return arrow.table(_COLUMNS, rows, snapshot.source(f"sot_summary(where={where!r})"))


def _read(snapshot: Snapshot, where: str | None) -> Frame:
    runs = snapshot.select("branches", "parent IS NULL", columns=["branch", "group"])
    groups = {run["branch"]: run["group"] for run in snapshot.records(runs)}
    cells = snapshot.records(snapshot.select("cells", where))
    for cell in cells:
        cell["cluster"] = cluster_of(cell | {"group": groups[cell["run"]]})
    return cells_of(cells)


def cells_of(records: Sequence[Record]) -> Frame:
    steps = np.array([cell["step"] for cell in records], int)
    return Frame.of(records, _LABELS, _NUMBERS).with_columns(step=steps)


def with_controls(cells: Frame, others: Frame, weights: Weights) -> Frame:
    """Each cell with the figures of the rewind at its step, which is among the `others`.

    Where there is none, or it ran outside the plan, `control_weight` is 0.
    """
    rewinds = others.take(others.has("arm", REWIND))
    rewinds = rewinds.with_columns(weight=weights.of_each(rewinds))
    places = {place: row for row, place in enumerate(rewinds.values("run", "step"))}
    firsts, group = cells.groups("run", "step")
    rows = [places.get(place, -1) for place in cells.take(firsts).values("run", "step")]
    row = np.array(rows, int)[group]
    names = "success_rate", "delta", "weight"
    return cells | Frame({f"control_{name}": np.append(rewinds[name], 0.0)[row] for name in names})


def summarize(cells: Frame, others: Frame, weights: Weights) -> list[Record]:
    """A row per benchmark, agent and arm. A net figure covers the cells whose step has a rewind."""
    cells = with_controls(cells.with_columns(weight=weights.weigh(cells)), others, weights)
    rows: list[Record] = []
    figures: list[Estimate] = []
    names = []
    for (benchmark, agent), study in cells.take(cells["weight"] > 0).split("benchmark", "agent"):
        has_control = study["control_weight"].any()
        arms = []
        for (arm,), own in study.take(~retries(study)).split("arm"):
            scored = own.take(~np.isnan(own["delta"]))
            sums = _sums(arm, scored)
            row: Record = {"benchmark": benchmark, "agent": agent, "arm": arm}
            row["successful_cells"] = int((scored["reference_success"] == 1).sum())
            row["failed_cells"] = len(scored) - row["successful_cells"]
            row["clusters"] = len(sums["delta"])
            for name, each in sums.items():
                found = each.share_interval() if name in ("recovery", "harm") else each.t_interval()
                row |= {name: found.mean, f"{name}_low": found.low, f"{name}_high": found.high}
                if not (arm == REWIND and name.startswith("net_")):  # Those are 0 by definition.
                    figures.append(found)
                    names.append(f"{arm}'s {name}")
            tested = sums["net_delta" if has_control else "delta"]
            row["p_value"] = sign_flip_test(tested.sums) if len(tested) and arm != REWIND else None
            arms.append(row)
        adjusted = holm([row["p_value"] for row in arms])
        rows += [row | {"p_adjusted": p} for row, p in zip(arms, adjusted, strict=True)]
    warn_if_few(figures, names)
    return rows


def _sums(arm: str, cells: Frame) -> dict[str, Clusters]:
    """Each of the `MEANS` of one arm's cells, summed by cluster."""
    cluster, won = cells.columns["cluster"], cells["reference_success"] == 1
    rate, delta, weight = cells["success_rate"], cells["delta"], cells["weight"]
    control_rate, control_delta = cells["control_success_rate"], cells["control_delta"]
    control_weight = cells["control_weight"]
    controlled = control_weight != 0
    # A difference is seen only if both of its cells were chosen.
    both = weight if arm == REWIND else weight * control_weight
    items = {
        "recovery": (~won, rate, weight),
        "net_recovery": (~won & controlled, rate - control_rate, both),
        "harm": (won, 1 - rate, weight),
        "net_harm": (won & controlled, control_rate - rate, both),
        "delta": (np.ones_like(won), delta, weight),
        "net_delta": (controlled, delta - control_delta, both),
    }
    return {
        name: Clusters.of(values[chosen], cluster[chosen], weights[chosen])
        for name, (chosen, values, weights) in items.items()
    }
