"""A summary of what the arms did, for each benchmark and agent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np

from tracestore.api import Store
from tracestore.query.compare import compare_arms
from tracestore.query.coverage import count_states
from tracestore.query.effects import summarize as summarize_cells
from tracestore.query.effects import with_controls
from tracestore.query.frame import Frame
from tracestore.query.pairs import COLUMNS
from tracestore.query.records import Record, grouped, values_of
from tracestore.query.samples import REWIND, Weights
from tracestore.query.select import conditions
from tracestore.query.snapshot import open_snapshot
from tracestore.query.statistics import Estimate, cluster_of, clustered_mean, holm
from tracestore.query.trials import Trials
from tracestore.schema.kinds import SCOPES
from tracestore.web.catalog import of_runs, runs_of
from tracestore.web.heatmap import arms_by_study, in_order, scale_of
from tracestore.web.links import equal
from tracestore.web.notices import notices

_MOST_COMPARED, _MANY_RUNS = 24, 150
THIN = 5
"""A mean over fewer tasks than this is marked, and sets no scale."""
_UNSTEERED = "none"
_KEY = ("benchmark", "agent")
_STUDY = values_of(*_KEY)

Key = tuple[str | None, str | None]


@dataclass
class Progression:
    """The outcome table of some runs, by how far into its run each step lies."""

    parts: int
    runs: int
    gains: dict[tuple[str, int], Estimate]
    """By arm and part."""
    middles: dict[int, float]
    """By part, the mean share of its run that lay before a cell."""

    @property
    def arms(self) -> list[str]:
        return in_order(arm for arm, _ in self.gains)


@dataclass(frozen=True)
class Comparison:
    arms: list[str]
    baseline: str
    rows: list[Record]
    """Each with the `notices` that concern it alone."""
    reach: float | None = None
    """How far from zero the intervals go. None until the rows have their figures."""
    notices: list[str] = field(default_factory=list)


@dataclass
class Summary:
    benchmark: str | None
    agent: str | None
    runs: list[Record]
    arms: list[str] = field(default_factory=list)
    effects: dict[str, Record] | None = None
    """By arm. This, `coverage` and `revisions` are None until they have been worked out."""
    notices: list[str] = field(default_factory=list)
    """Why to doubt the effects."""
    coverage: dict[str, Counter[str]] | None = None
    by_step: dict[str, dict[str, dict[str, Estimate]]] = field(default_factory=dict)
    """Mean deltas of failed and of successful runs, by arm and by where the part starts."""
    step_scale: float = 0.1
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    """Of continuations and of runs, which never pair with each other."""
    paired: dict[str, Frame] = field(default_factory=dict)
    """The branches behind each comparison."""
    weights: Weights = field(default_factory=Weights)
    revisions: list[Record] | None = field(default_factory=list)

    def copy(self) -> "Summary":
        """One that keeps its comparisons when this one's change."""
        twin = copy(self)
        twin.comparisons = dict(self.comparisons)
        return twin

    @property
    def measured(self) -> list[str]:
        """The arms that have effects, or are expected to."""
        if self.effects is not None:
            return [arm for arm in self.arms if arm in self.effects]
        if self.coverage is None:
            return self.arms
        return [arm for arm in self.arms if self.coverage.get(arm, Counter())["measured"]]

    @property
    def reach(self) -> float:
        """How far from zero the intervals of the gains go."""
        ends = (f"{self.gain}{end}" for end in ("", "_low", "_high"))
        rows = (self.effects or {}).values()
        return scale_of((row[end] for end in ends for row in rows), least=0.01)

    @property
    def gain(self) -> str:
        """The column of the effects that their p-values test."""
        return "net_delta" if REWIND in self.measured else "delta"

    def __post_init__(self) -> None:
        self.success = _success(self.runs)
        self.totals = {
            "runs": len(self.runs),
            "tasks": len({run["task"] for run in self.runs}),
            "forks": sum(run["forks"] for run in self.runs),
            "scored": sum(run["success"] is not None for run in self.runs),
            "successes": sum(bool(run["success"]) for run in self.runs),
        }


def _success(branches: Sequence[Record]) -> Estimate:
    scored = [row for row in branches if row["success"] is not None]
    return clustered_mean([row["success"] for row in scored], map(cluster_of, scored), share=True)


def read_trials(store: Store) -> tuple[Trials, Weights]:
    with open_snapshot(store.eventlog) as snapshot:
        return Trials.read(snapshot), Weights.read(snapshot)


def progressions(
    cells: Frame, weights: Weights, *, net: bool = False
) -> Iterator[tuple[str, Progression]]:
    """For failed runs and for successful ones. There are no more parts than a usual run has."""
    cells = cells.with_columns(weight=weights.of_each(cells))
    if net:
        rewinds = with_controls(cells, cells, Weights())
        control = weights.of_each(cells.with_labels(arm=[REWIND] * len(cells)))
        cells = cells.with_columns(
            delta=cells["delta"] - rewinds["control_delta"],
            weight=cells["weight"] * np.where(cells.has("arm", REWIND), 1.0, control),
        ).take(rewinds["control_weight"] > 0)
    cells = cells.take(~np.isnan(cells["delta"]) & (cells["steps"] > 1))
    lengths = np.sort(cells["steps"][cells.groups("run")[0]])
    usual = int(lengths[len(lengths) // 2]) if len(lengths) else 0
    parts = min(usual, 10 if len(lengths) >= _MANY_RUNS else 6)
    cells = cells.with_columns(part=cells["step"] * parts // cells["steps"].astype(int))
    is_inside = (cells["weight"] > 0) & (cells["step"] > 0) & (cells["step"] < cells["steps"])
    for name, success in ("Failed runs", False), ("Successful runs", True):
        chosen = cells["reference_success"] == success
        if len(inside := cells.take(chosen & is_inside)):
            gains = {
                (arm, part): clustered_mean(own["delta"], own.columns["cluster"], own["weight"])
                for (arm, part), own in inside.split("arm", "part")
            }
            shares = inside["step"] / inside["steps"]
            middles = {
                part: float(shares[inside["part"] == part].mean())
                for part in sorted({part for _, part in gains})
            }
            runs = len(np.unique(cells.columns["run"][chosen]))
            yield name, Progression(parts, runs, gains, middles)


def summarize(store: Store, where: str | None = None) -> list[Summary]:
    *_, whole = in_stages(store, where)
    return whole


def in_stages(store: Store, where: str | None = None) -> Iterator[list[Summary]]:
    """The studies with their totals, and again each time that more of their parts are known.

    Studies with arms come first. A sub-agent counts only if it was itself continued.
    """
    with ThreadPoolExecutor(1) as pool:  # Both mostly wait for the database.
        reading = pool.submit(read_trials, store)
        runs = runs_of(store, where)
        counted = grouped((run for run in runs if run["forks"] or not run["subagent"]), _STUDY)
        studies = {key: Summary(key[0], key[1], own) for key, own in counted.items()}
        yield _outlines(studies.values(), arms_by_study(store))
        whole, weights = reading.result()
    trials = whole.of_runs([run["branch"] for run in runs]) if conditions(where) else whole
    coverage: dict[tuple[Any, ...], dict[str, Counter[str]]] = defaultdict(dict)
    for (benchmark, agent, arm), states in count_states(trials, whole).items():
        coverage[benchmark, agent][arm] = states
    for key, each in studies.items():
        each.coverage = coverage[key]
    for key, branches in trials.branches.split(*_KEY):
        if study := studies.get(key):  # Else it began after the runs were listed.
            _add_arms(study, branches, weights)
    cells = dict(trials.cells.split(*_KEY))
    for key, study in studies.items():
        if key in cells:
            _add_steps(study, cells[key], weights)
        else:
            study.effects = {}
    ordered = sorted(studies.values(), key=lambda study: (not study.coverage, not study.arms))
    for study in filter(attrgetter("arms"), ordered):
        if own := cells.get((study.benchmark, study.agent)):
            yield [each.copy() for each in ordered]
            with notices() as doubts:
                effects = summarize_cells(own, own, weights)
            study.effects, study.notices = {row["arm"]: row for row in effects}, doubts
        for kind, draws in study.paired.items():
            yield [each.copy() for each in ordered]
            study.comparisons[kind] = compared(draws, weights)
        if study.revisions is None:
            yield [each.copy() for each in ordered]
            study.revisions = _revisions(store, study, where)
    yield ordered


def _outlines(studies: Iterable[Summary], tried: dict[Key, list[str]]) -> list[Summary]:
    """Copies that name their arms."""
    found = []
    for study in sorted(studies, key=lambda each: (each.benchmark, each.agent) not in tried):
        own = (run["arm"] for run in study.runs if run["arm"])
        found.append(outline := study.copy())
        outline.arms = in_order([*tried.get((study.benchmark, study.agent), ()), *own])
    return found


def _add_arms(study: Summary, branches: Frame, weights: Weights) -> None:
    study.arms, study.weights = in_order(branches.distinct("arm")), weights
    for kind, chosen in ("continuations", ~branches["is_run"]), ("runs", branches["is_run"]):
        if len((draws := branches.take(chosen)).distinct("arm")) > 1:
            study.paired[kind], study.comparisons[kind] = draws, blank(draws, REWIND)
    if branches["is_reviewed"].any() or set(study.arms) & set(SCOPES):
        study.revisions = None


def _add_steps(study: Summary, cells: Frame, weights: Weights) -> None:
    for name, each in progressions(cells, weights):
        parts = {f"{part / each.parts:.0%}": part for part in each.middles}
        rows = {
            arm: {at: each.gains.get((arm, part), Estimate()) for at, part in parts.items()}
            for arm in each.arms
        }
        study.by_step[f"{name} ({each.runs:,})"] = rows
        means = (
            value.mean for row in rows.values() for value in row.values() if value.clusters >= THIN
        )
        study.step_scale = scale_of(means, least=study.step_scale)


def _revisions(store: Store, study: Summary, where: str | None) -> list[Record]:
    own = conditions(of_runs(where), equal(benchmark=study.benchmark, agent=study.agent))
    reviewed = {row["arm"]: row for row in store.revisions(own).to_pylist()}
    trials = grouped(store.branches(own).to_pylist(), values_of("arm"))
    return [
        reviewed[arm] | {"success": _success(trials.get((arm,), []))}
        for arm in study.arms
        if arm in reviewed
    ]


def blank(draws: Frame, wanted: str) -> Comparison:
    """Its rows name their arms, and have no figures yet."""
    arms = in_order(draws.distinct("arm"))
    baseline = next(arm for arm in (wanted, REWIND, _UNSTEERED, arms[0]) if arm in arms)
    others = [arm for arm in arms if arm != baseline][:_MOST_COMPARED]
    return Comparison(arms, baseline, [{"arm": arm} for arm in others])


def compared(draws: Frame, weights: Weights, wanted: str = REWIND) -> Comparison:
    """Each arm against the one that is `wanted`, or else against the control."""
    empty = blank(draws, wanted)
    rows: list[Record] = []
    for named in empty.rows:
        with notices() as own:
            both = draws.take(draws.has("arm", named["arm"], empty.baseline))
            (row,) = compare_arms(both, named["arm"], weights)
        rows.append(dict.fromkeys(COLUMNS) | row | named | {"notices": own})
    everyone = [text for text in rows[0]["notices"] if all(text in row["notices"] for row in rows)]
    said = [text for text in everyone if not text.startswith("left out")]
    for row in rows:
        row["notices"] = [text for text in row["notices"] if text not in said]
    if len(empty.arms) - 1 > _MOST_COMPARED:
        said.append(f"only {_MOST_COMPARED} arms are compared here. Use `tracestore compare`.")
    for row, adjusted in zip(rows, holm([row["p_value"] for row in rows]), strict=True):
        row["p_adjusted"] = adjusted
    ends = [row[name] for row in rows for name in ("delta", "ci_low", "ci_high")]
    return replace(empty, rows=rows, reach=scale_of(ends, least=0.01), notices=said)
