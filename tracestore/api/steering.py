"""Value of Steering: training sets, monitors, their evaluation, and plans for sampled tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tracestore.api.maintenance import Maintenance
from tracestore.api.reading import Reading
from tracestore.api.tables import Tables
from tracestore.api.writing import Writing
from tracestore.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from tracestore.vos.monitor import Suggestion
    from tracestore.vos.monitors import AnyMonitor, Monitors
    from tracestore.vos.study import Mode, Study
    from tracestore.vos.trigger import Threshold


class Steering(Reading, Writing, Tables, Maintenance):
    def studies(
        self,
        where: str | None = None,
        *,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> "list[Study]":
        """What `ValueOfSteering` takes: an opaque study for each benchmark and agent.

        `where` picks runs by the columns of `branches`, or failing that cells by those of `sot`.
        `signals` keeps some signals or families. `top_k` derives signals from that many
        alternatives per token. `dataset` and the `vos_` methods take the same three.
        """
        from tracestore.vos.reading import read_studies

        return read_studies(self, where, _names(signals), top_k)

    def dataset(
        self,
        mode: "Mode" = "offline",
        *,
        where: str | None = None,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> "pa.Table":
        """The training set: a row per measured cell, with features, weights, labels and splits."""
        from tracestore.vos.dataset import dataset

        return dataset(self.studies(where, signals=signals, top_k=top_k), mode)

    def vos_train(
        self,
        mode: "Mode" = "offline",
        *,
        arm: str | None = None,
        threshold: "Threshold" = "paper",
        alpha: float | None = None,
        confidence: float | None = None,
        impute: bool = False,
        seed: int = 0,
        where: str | None = None,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> "Monitors":
        """A monitor for each benchmark and agent: for one arm, or routed among all mechanisms."""
        from tracestore.vos import Monitors
        from tracestore.vos.estimators import ValueOfSteering
        from tracestore.vos.tables import each_study

        digest = self.digest()
        studies = self.studies(where, signals=signals, top_k=top_k)
        swept = [study for study in studies if study.measured.any()] or studies[:1]
        estimator = ValueOfSteering(
            mode,
            arm=arm,
            threshold=threshold,
            alpha=alpha,
            confidence=confidence,
            impute=impute,
            random_state=seed,
        )
        fitted = each_study(swept, lambda study: [{"monitor": estimator.fit(study).monitor_}])
        return Monitors(replace(row["monitor"], digest=digest) for row in fitted)

    def vos_suggest(
        self,
        branch: str,
        monitor: "AnyMonitor",
        *,
        allow_missing: bool = False,
    ) -> "Suggestion":
        """Whether to steer a branch, at which reference, with which arm and for what gain."""
        from tracestore.vos import advice

        return advice.suggest(self, branch, monitor, allow_missing)

    def vos_values(
        self,
        branch: str,
        monitor: "AnyMonitor",
        *,
        allow_missing: bool = False,
    ) -> "pa.Table":
        """The monitor's predicted gain for each step of a branch and each of its arms."""
        from tracestore.vos import advice

        return advice.values(self, branch, monitor, allow_missing)

    def vos_evaluate(
        self,
        mode: "Mode | None" = None,
        *,
        arm: str | None = None,
        matched: str | None = None,
        threshold: "Threshold" = "paper",
        alpha: float | None = None,
        confidence: float | None = None,
        impute: bool = False,
        curve: bool = False,
        net: bool = False,
        labels: bool = False,
        families: bool = False,
        lenient: bool = False,
        splits: int = 10,
        jobs: int | None = None,
        monitor: "AnyMonitor | None" = None,
        where: str | None = None,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> "pa.Table":
        """A row per benchmark, agent, policy and arm, averaged over the test halves.

        Baselines run under their own mechanism and under `matched`. `curve` gives a row per harm
        budget, `net` the gain over the rewind, and `labels` and `families` the ablations.
        `lenient` bounds the gain where a pick has no cell. `mode` is offline by default. With a
        `monitor`, nothing is trained: it is scored, in its own mode, on tasks new to it.
        """
        from tracestore.vos.evaluation import evaluate, evaluate_monitor
        from tracestore.vos.monitors import as_monitors
        from tracestore.vos.policies import Design
        from tracestore.vos.reading import read_for
        from tracestore.vos.splits import SPLITS
        from tracestore.vos.trigger import Rule

        rule = Rule(threshold, alpha, confidence)
        design = Design(mode or "offline", rule, arm, matched, impute, curve, labels, families)
        if monitor is None:
            studies = self.studies(where, signals=signals, top_k=top_k)
            return evaluate(studies, design, splits=splits, net=net, lenient=lenient, jobs=jobs)
        if design != Design(design.mode) or signals or top_k or jobs or splits != SPLITS:
            raise InputError(
                "a saved monitor is fixed. It takes only --where, --net and --lenient."
            )
        frozen = as_monitors(monitor)
        if mode and (other := next((each.mode for each in frozen if each.mode != mode), None)):
            raise InputError(f"the monitor was trained {other}, not {mode}. Leave out --mode.")
        return evaluate_monitor(read_for(frozen, self, where), frozen, net=net, lenient=lenient)

    def vos_diagnose(
        self,
        where: str | None = None,
        *,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> "dict[str, pa.Table]":
        """The tables `whether`, `where` and `which`, by name."""
        from tracestore.vos.diagnosis import diagnose

        return diagnose(self.studies(where, signals=signals, top_k=top_k))

    def vos_plan(
        self,
        budget: int | None = None,
        *,
        arms: Sequence[str] | None = None,
        monitor: "AnyMonitor | None" = None,
        seed: int = 0,
        where: str | None = None,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> "pa.Table":
        """Choose `budget` more cells to run, log every cell's probability, and return the chosen.

        Later batches favour the cells that earlier ones show to be valuable. With a `monitor`,
        only its picks are chosen. `where` picks whole runs.
        """
        from tracestore.vos import declaring
        from tracestore.vos.monitors import as_monitors
        from tracestore.vos.planning import plan
        from tracestore.vos.reading import read_for, read_studies

        frozen = None if monitor is None else as_monitors(monitor)
        if frozen:
            if signals or top_k:
                raise InputError("a monitor has its own signals. Leave out --signal and --top-k.")
            studies = read_for(frozen, self, where, whole_runs=True)
        else:
            studies = read_studies(self, where, _names(signals), top_k, whole_runs=True)
        planned = plan(studies, budget, _names(arms), frozen, seed)
        self.append(event for study, _ in planned for event in declaring.annotations(study))
        return declaring.listing(planned)

    def vos_planned(self, where: str | None = None) -> "pa.Table":
        """Every cell that a plan chose. Those not `measured` wait to be run."""
        from tracestore.vos import declaring
        from tracestore.vos.reading import read_studies

        studies = read_studies(self, where, whole_runs=True)
        return declaring.listing((study, declaring.planned(study)) for study in studies)


def _names(names: Sequence[str] | None) -> Sequence[str] | None:
    return [names] if isinstance(names, str) else names
