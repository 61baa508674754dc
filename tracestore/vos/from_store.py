"""Reads studies from a store."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracestore.errors import InputError, TracestoreError, warn
from tracestore.query.outcomes import draw_names
from tracestore.query.records import grouped, mean, total, values_of
from tracestore.query.snapshot import open_snapshot
from tracestore.text import and_more
from tracestore.vos.arrays import Floats, as_matrix, first_rows
from tracestore.vos.hindsight import without_hindsight
from tracestore.vos.monitor import Monitors
from tracestore.vos.signals import check_top_k, estimator, family
from tracestore.vos.study import REWIND, Cells, InsufficientDataError, Runs, Steps, Study
from tracestore.vos.tables import Record
from tracestore.vos.trajectory import Source, Trajectory

_ROUNDING = 1e-12  # a mean of draws that differs from the reference by less is equal to it


def read_studies(
    source: Source,
    where: str | None = None,
    signals: Sequence[str] | None = None,
    top_k: int | None = None,
    *,
    whole_runs: bool = False,
    keep: Collection[str] = (),
    as_planned: bool = False,
) -> list[Study]:
    """One study for each benchmark and agent that has scored runs.

    `where` picks runs by the columns of `branches`. Unless `whole_runs` is set, a condition that
    fits no run, such as one on `step`, picks cells by the columns of `sot`. A number about a
    whole run is no signal, unless `signals` or `keep` names it. An arm that has been measured in
    full is no longer a sample, except with `as_planned`.
    """
    check_top_k(top_k)
    signals = [signals] if isinstance(signals, str) else signals
    branches = source.branches()
    cells = _cells_if_meant(source, where) if where and not whole_runs else None
    sot = source.sot() if cells is None else cells
    if cells is not None:
        matching = branches.filter(pc.is_in(branches["branch"], cells["run"].unique()))
    else:
        matching = source.branches(where) if where else branches
    runs = matching.filter(pc.is_null(matching["parent"])).to_pylist()
    groups: dict[tuple[str | None, str | None], list[Record]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run["branch"]):
        if run["score"] is not None:
            groups[run["benchmark"], run["agent"]].append(run)
    if not groups:
        place = f"matches {where!r}" if where else "is in the store"
        raise InsufficientDataError(f"no scored run {place}. `tracestore branches` lists the runs.")
    continued = set(map(str, sot["run"].unique().to_pylist()))
    if unscored := [r["branch"] for r in runs if r["score"] is None and r["branch"] in continued]:
        warn(f"runs without a score are left out, with their cells: {and_more(unscored, 3)}.")

    with open_snapshot(source.eventlog) as snapshot:
        drawn = pa.array(draw_names(snapshot), pa.string())
    draws = branches.filter(pc.is_in(branches["branch"], drawn))
    studies = []
    for key in sorted(groups, key=lambda key: (key[0] or "", key[1] or "")):
        group = _references(groups[key], continued)
        paths = [
            Trajectory.read(run["branch"], source.events(run["branch"]), top_k) for run in group
        ]
        named = {*keep, *(signals or ())}
        paths, graded = without_hindsight(paths, named)
        if not whole_runs:
            _warn_of_hindsight(graded & named, set() if named else graded)
        study = replace(_study(group, paths), retries=_retries(group, draws))
        if cells is None:
            study = study.with_arms([arm for path in paths for arm in path.samples])
        elif any(path.samples for path in paths):
            warn(
                f"{study.title} is a sample, and a condition on cells leaves out the runs that "
                "have none, which biases a gain. Use --arm, or a condition on runs."
            )
        studies.append(_with_cells(study, paths, sot, draws))
        _declare(studies[-1], paths, as_planned)
    return _with_signals(studies, signals) if signals else studies


def read_for(
    monitors: Monitors, source: Source, where: str | None, *, whole_runs: bool = False
) -> list[Study]:
    """The studies, each with its signals at the fidelity of its own monitor."""
    top_k = {(monitor.benchmark, monitor.agent): monitor.top_k for monitor in monitors}
    keep = {signal for monitor in monitors for signal in monitor.signals}
    read = {
        k: read_studies(source, where, top_k=k, whole_runs=whole_runs, keep=keep)
        for k in dict.fromkeys(top_k.values())
    }
    usual = monitors[0].top_k
    return [
        read[top_k.get((study.benchmark, study.agent), usual)][place]
        for place, study in enumerate(read[usual])
    ]


def _warn_of_hindsight(used: set[str], left_out: set[str]) -> None:
    if left_out:
        warn(
            f"numbers about a whole run are hindsight, and no features: "
            f"{and_more(sorted(left_out), 5)}. To use one all the same, name it with --signal."
        )
    if used:
        warn(
            f"the features include numbers about a whole run: {and_more(sorted(used), 5)}. A gain "
            "holds only where those are known before the run is steered."
        )


def _retries(runs: list[Record], draws: pa.Table) -> Cells:
    at_start = (pc.field("arm") == REWIND) & (pc.field("fork_step") == 0)
    found = draws.filter(at_start & pc.field("score").is_valid()).to_pylist()
    by_run, cells = grouped(found, values_of("parent")), Cells.unmeasured(len(runs), 1)
    for place, run in enumerate(runs):
        if own := by_run.get((run["branch"],)):
            cells.draws[place] = len(own)
            cells.delta[place] = np.mean([draw["score"] for draw in own]) - run["score"]
            cells.solved[place] = mean(draw["success"] for draw in own)
            cells.tokens[place] = mean(total([d["input_tokens"], d["output_tokens"]]) for d in own)
    return cells


def _cells_if_meant(source: Source, where: str) -> pa.Table | None:
    """The cells that a condition picks, or None if it is about runs."""
    try:
        if source.branches(where)["parent"].null_count:
            return None
    except TracestoreError:
        return source.sot(where)
    try:
        return source.sot(where)
    except TracestoreError:
        return None


def _references(runs: list[Record], continued: set[str]) -> list[Record]:
    """Beside plain runs, one made under an arm and never continued is some policy's trial."""
    trials = {r["branch"] for r in runs if r["arm"] is not None and r["branch"] not in continued}
    if not trials or all(run["arm"] is not None for run in runs):
        return runs
    names = and_more(sorted(trials), 3)
    warn(f"runs made under an arm are no references, and are left out: {names}.")
    return [run for run in runs if run["branch"] not in trials]


def _study(runs: list[Record], paths: list[Trajectory]) -> Study:
    for run in runs:
        _check_score(run["branch"], run["score"])
    steps = [step for path in paths for step in path.signals]
    signals = sorted({name for step in steps for name in step})
    return Study(
        runs[0]["benchmark"],
        runs[0]["agent"],
        tuple(signals),
        (),
        Runs(
            name=np.array([run["branch"] for run in runs], dtype=object),
            task=np.array([run["task"] for run in runs], dtype=object),
            score=np.array([run["score"] for run in runs], dtype=np.float64),
            success=np.array([run["success"] for run in runs], dtype=np.bool_),
            length=np.array([len(path.signals) for path in paths]),
        ),
        Steps(
            values=as_matrix(steps, signals),
            observation_length=np.concatenate([path.observation_length for path in paths]),
            wrong=np.concatenate([path.wrong for path in paths]),
            remaining_tokens=np.concatenate([path.remaining_tokens for path in paths]),
            signal_tokens=as_matrix([s for path in paths for s in path.signal_tokens], signals),
        ),
        Cells.unmeasured(len(steps), 0),
        batches=max(path.batch for path in paths),
    )


def _with_cells(study: Study, paths: list[Trajectory], sot: pa.Table, draws: pa.Table) -> Study:
    names = pa.array(study.runs.name, pa.string())
    starts = first_rows(study.runs.length)

    def located(table: pa.Table, run: str, step: str) -> pa.Table:
        """The scored rows at this study's non-terminal steps, each with its row in the study."""
        table = table.filter(pc.is_in(table[run], names))
        table = table.filter(pc.and_(pc.is_valid(table["score"]), pc.is_valid(table["arm"])))
        index, at = pc.index_in(table[run], names).to_numpy(), table[step].to_numpy()
        inside = (at >= 1) & (at < study.runs.length[index])
        return table.append_column("row", pa.array(starts[index] + at - 1)).filter(inside)

    sot, draws = located(sot, "run", "step"), located(draws, "parent", "fork_step")
    study = study.with_arms(list(map(str, sot["arm"].unique().to_pylist())))
    arms, cells = pa.array(study.arms, pa.string()), study.cells

    def place(table: pa.Table) -> Any:
        return table["row"].to_numpy(), pc.index_in(table["arm"], arms).to_numpy()

    draws = draws.filter(pc.is_in(draws["arm"], arms))
    scores = _numbers(draws, "score")
    for index in np.flatnonzero((scores < 0) | (scores > 1))[:1].tolist():
        _check_score(draws["branch"][index].as_py(), scores[index])
    delta = _numbers(sot, "delta")
    cells.delta[place(sot)] = np.where(np.abs(delta) < _ROUNDING, 0.0, delta)
    cells.draws[place(sot)] = _numbers(sot, "draws")

    shared = np.concatenate([path.tokens_so_far for path in paths])[draws["row"].to_numpy()]
    sides = np.array([_numbers(draws, "input_tokens"), _numbers(draws, "output_tokens")])
    own = np.where(np.isnan(sides).all(axis=0), np.nan, np.nansum(sides, axis=0)) - shared
    # A path's total that is all inherited means that the continuation recorded no usage.
    own[own <= 0] = np.nan
    for target, values in ((cells.solved, _numbers(draws, "success")), (cells.tokens, own)):
        sums, counts = np.zeros((2, *target.shape))
        np.add.at(sums, place(draws), np.nan_to_num(values))
        np.add.at(counts, place(draws), np.isfinite(values))
        np.divide(sums, counts, out=target, where=counts > 0)
    return study


def _declare(study: Study, paths: list[Trajectory], as_planned: bool) -> None:
    """Fills in the samples."""
    cells, starts = study.cells, first_rows(study.runs.length)
    complete = np.asarray(np.isfinite(cells.delta[study.eligible()]).all(axis=0)) & (not as_planned)
    for path, start, length in zip(paths, starts, study.runs.length, strict=True):
        for arm, sample in path.samples.items():
            if arm in study.arms and not complete[column := study.column(arm)]:
                rows = slice(start, start + length)
                cells.probability[rows, column] = (sample.probability + [0.0] * length)[:length]
                cells.chosen[rows, column] = False
                cells.chosen[[start + t - 1 for t in sample.chosen if t < length], column] = True


def _with_signals(studies: list[Study], wanted: Sequence[str]) -> list[Study]:
    available = sorted({name for study in studies for name in study.signals})
    kept = set()
    for word in wanted:
        found = [name for name in available if word == name]
        found = found or [name for name in available if word in (estimator(name), family(name))]
        if not found:
            raise InputError(
                f"no signal or family is named {word!r}. Signals: {and_more(available, 20)}."
            )
        kept.update(found)
    return [study.using([name for name in study.signals if name in kept]) for study in studies]


def _check_score(branch: str, score: float) -> None:
    if not 0 <= score <= 1:
        raise InputError(
            f"branch {branch!r} has the score {score:g}, and Value of Steering needs scores from "
            "0 to 1. Record rescaled outcomes (`tracestore ingest --rescore`), or leave the "
            "benchmark out with --where."
        )


def _numbers(table: pa.Table, column: str) -> Floats:
    return np.asarray(table[column].cast(pa.float64()).to_numpy(), dtype=np.float64)
