"""`Store`, the library's front door. Each method hands its work to a layer below.

Those layers are imported inside the methods, so that a command loads only what it uses.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, Self

from tracestore.errors import InputError
from tracestore.files import expanded
from tracestore.log.eventlog import EventLog
from tracestore.log.resolve import require_branch, resolve

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from tracestore.annotate.attach import AnnotateReport
    from tracestore.ingest import Format, IngestReport
    from tracestore.ingest.pipeline import OnProgress
    from tracestore.ingest.recorder import Recorder
    from tracestore.live.bisect.search import OnProbe
    from tracestore.live.proxy.episode import Replayed
    from tracestore.live.sweep.runner import SweepReport
    from tracestore.log.verify import Verification
    from tracestore.query.parameters import Parameters
    from tracestore.query.snapshot import Snapshot
    from tracestore.replay import Replay
    from tracestore.vos.monitor import AnyMonitor, Monitors, Suggestion
    from tracestore.vos.study import Mode, Study
    from tracestore.vos.trigger import Threshold

StrPath = str | os.PathLike[str]


class Store:
    """An event log in a SQLite file or a PostgreSQL database.

    The location defaults to `$TRACESTORE_URL`, then `tracestore.db`. The first write creates the
    store. One object may be shared by threads, and many processes may write at once.

    A `ref` is an event's ID, `BRANCH`, `BRANCH@3` or `BRANCH@c7`. `where` is a SQL condition on a
    table's columns. `as_of` is a position in the log, as `stats` gives it: the table is then as it
    stood when that event was the last. As a filter, `labels` maps each label to a value, to a list
    of values, or to None for any value.
    """

    def __init__(self, location: StrPath | None = None) -> None:
        self.eventlog = EventLog(location)
        """For tracestore's own viewer, sweeps and commands. It is not in the public interface."""
        if sys.modules.get("IPython"):
            from tracestore.query.notebook import teach_notebook

            teach_notebook()

    def close(self) -> None:
        """Release the store's connections. Using it again opens new ones."""
        self.eventlog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Store({self.eventlog.database.name!r})"

    # Record

    def ingest(
        self,
        *paths: StrPath,
        format: str | Format | None = None,
        prefix: str = "",
        rescore: bool = False,
        infer_forks: bool = False,
        skip_bad: bool = False,
        labels: Mapping[str, str | int] | None = None,
        redact: bool | str | Sequence[str] = False,
        progress: OnProgress | None = None,
        reread: bool = False,
    ) -> IngestReport:
        """Import files, folders, other stores, or `-` for standard input, each whole or not at all.

        `labels` gives runs a benchmark, agent, arm and so on. `redact` masks common credentials
        and, if it lists regular expressions, their matches too. `progress` is told the file being
        read and the share that is done. The other options are the command's flags. A broken file
        does not stop the others: `IngestError` is raised at the end, and carries the report.
        """
        from tracestore.ingest.options import Options
        from tracestore.ingest.pipeline import ingest

        options = Options.checked(
            format,
            prefix,
            labels,
            redact,
            rescore=rescore,
            infer_forks=infer_forks,
            skip_bad=skip_bad,
            reread=reread,
        )
        return ingest(self.eventlog, paths, options, progress)

    def watch(
        self, *paths: StrPath, interval: float = 1.0, **options: Any
    ) -> Iterator[IngestReport]:
        """Follow files and folders as they grow, looking every `interval` seconds.

        It takes the options of `ingest`, except `progress`, and yields a report for each look,
        without end. Faults are in the report, not raised.
        """
        from tracestore.ingest.options import Options
        from tracestore.ingest.paths import checked_paths
        from tracestore.ingest.watch import follow

        return follow(self.eventlog, checked_paths(paths), Options.checked(**options), interval)

    def annotate(
        self, path: StrPath | pd.DataFrame | pa.Table, *, columns: Mapping[str, str] | None = None
    ) -> AnnotateReport:
        """Attach scores, signals and labels from a table, all or nothing.

        It is a CSV, JSON Lines or Parquet file, a DataFrame or an Arrow table. Each row names a
        `branch`, a `task` or a `ref`. The report lists the rows that matched nothing. `columns`
        renames the table's columns; an empty new name leaves one out.
        """
        from tracestore.annotate.attach import annotate

        return annotate(self.eventlog, path, columns or {})

    def record(self, branch: str | None = None, **run: Any) -> Recorder:
        """A context manager that records a branch while a harness runs it.

        With a `task`, and any other fields of a `run` event, it opens a new run, under a unique
        name unless you give one. With only a name, it continues that branch from its head.
        """
        from tracestore.ingest.recorder import record

        return record(self.eventlog, branch, run)

    def append(
        self,
        events: Iterable[Mapping[str, Any]],
        *,
        expected_head: str | Mapping[str, str] | None = None,
    ) -> list[str]:
        """Continue each branch from its head, all or nothing, and return the events' IDs.

        `expected_head` is the ID that the first event's branch must be at, or an ID for each of
        several branches. Otherwise the append raises `ConflictError`, unless it is a retry of one
        that went through, which adds nothing and returns the same IDs.
        """
        from tracestore.log.append import append

        return append(self.eventlog, events, expected_head)

    def fork(
        self,
        ref: str,
        *,
        arm: str | None = None,
        steer: str | list[Any] | None = None,
        patch: str | Mapping[str, Any] | None = None,
        replace: str | None = None,
        draw: int | None = None,
        name: str | None = None,
        deliver: str | None = None,
    ) -> str:
        """Open a continuation after an event, and return its name. Nothing is copied.

        It starts with at most one of: a message to `steer` with, a `patch` of the arguments of
        the call that `ref` names, or a workflow to `replace` the rest with. It gets the next free
        draw and a unique name unless you give them. With `deliver="result"` the message ends the
        last tool result.
        """
        from tracestore.log.fork import fork

        return fork(
            self.eventlog,
            ref,
            arm=arm,
            steer=steer,
            patch=patch,
            replace=replace,
            draw=draw,
            name=name,
            deliver=deliver,
        )

    # Run any agent

    def run(
        self,
        command: Sequence[StrPath] | None = None,
        *,
        task: str | None = None,
        name: str | None = None,
        labels: Mapping[str, str | int] | None = None,
        main: str | None = None,
        monitor: AnyMonitor | None = None,
        workspace: StrPath | None = None,
        score: str | None = None,
        timeout: float | None = None,
        config: StrPath | None = None,
    ) -> str:
        """Record one process of an unmodified agent through a proxy, and return its branch.

        It starts in a fresh copy of `workspace`. `score` is a shell command whose last line is the
        score. `main` is a pattern for the main conversation's prompt. The `[harness]` table of
        `config` gives what you leave out. An errored draw is stored, and then raises. An online
        `monitor` steers it once, where it says so.
        """
        from tracestore.live.proxy.commands import configure, record

        harness, study = configure(
            config, command=command, workspace=workspace, score=score, timeout=timeout, main=main
        )
        if monitor is None:
            return record(self, harness, task=task, name=name, labels=labels, config=study)
        from tracestore.live.harness.monitored import record_monitored

        return record_monitored(
            self, harness, monitor, task=task, name=name, labels=labels, config=study
        )

    def rerun(
        self,
        ref: str,
        command: Sequence[StrPath] | None = None,
        *,
        keep: StrPath | None = None,
        workspace: StrPath | None = None,
        score: str | None = None,
        ignore: Sequence[str] = (),
        timeout: float | None = None,
        config: StrPath | None = None,
    ) -> Replayed:
        """Run an agent to an event, answering it from the log. Its tools really run again.

        It raises `MismatchError` at a difference that is not noise, which `ignore` can add
        patterns to. `keep` is a new folder for the workspace as it was at that event. The result
        has `steps`, `requests`, `noisy` and `score`.
        """
        from tracestore.live.proxy.commands import configure, replay

        harness, _ = configure(
            config,
            command=command,
            workspace=workspace,
            score=score,
            ignore=ignore,
            timeout=timeout,
        )
        return replay(self, ref, harness, keep=keep)

    def continue_from(
        self,
        ref: str,
        command: Sequence[StrPath] | None = None,
        *,
        steer: str | None = None,
        arm: str | None = None,
        deliver: str | None = None,
        model: str | None = None,
        workspace: StrPath | None = None,
        score: str | None = None,
        ignore: Sequence[str] = (),
        timeout: float | None = None,
        config: StrPath | None = None,
    ) -> str:
        """Take an agent back to an event as `rerun` does, let it go on, and return the branch.

        It is steered by the text `steer`, or else by the mechanism that `arm` names. With
        `deliver="result"` the advice ends the last tool result. `model` goes on in place of the
        agent's own. A branch that `fork` opened goes on under its own name.
        """
        from tracestore.live.proxy.commands import configure, continue_from

        harness, study = configure(
            config,
            command=command,
            workspace=workspace,
            score=score,
            ignore=ignore,
            timeout=timeout,
        )
        return continue_from(
            self, ref, harness, steer=steer, arm=arm, deliver=deliver, model=model, config=study
        )

    def bisect(
        self,
        run: str,
        command: Sequence[StrPath] | None = None,
        *,
        steer: str | None = None,
        arm: str | None = None,
        deliver: str | None = None,
        budget: int = 40,
        confidence: float = 0.9,
        target: float | None = None,
        fresh: bool = False,
        workspace: StrPath | None = None,
        score: str | None = None,
        ignore: Sequence[str] = (),
        timeout: float | None = None,
        config: StrPath | None = None,
        progress: OnProbe | None = None,
    ) -> pa.Table:
        """Find the step after which a failed run could no longer be saved, and store the answer.

        The rows, most probable first, have `step, probability, probes, saved, action`. Step 0 means
        that it fails from every start, and the last that it succeeds from every step. It probes
        until a step reaches `confidence`, at most `budget` times, counting the probes of the last
        search unless `fresh` is set. A probe saves the run if it succeeds, or reaches `target`.
        `progress` is told of each in a sentence. Given only the run, it runs nothing and returns
        the last search's rows.
        """
        from tracestore.live.bisect.question import Question
        from tracestore.live.bisect.search import bisect

        question = Question(steer, arm, target, budget, confidence, fresh, deliver)
        options = {"workspace": workspace, "score": score, "ignore": ignore, "timeout": timeout}
        return bisect(self, run, question, config, progress, command=command, **options)

    def sweep(self, config: StrPath) -> SweepReport:
        """Run what a study's TOML file wants and the log lacks. Call it again to resume.

        In `tracestore.live`, `run_sweep` also reports progress, and `estimate_sweep` is a dry run.
        """
        from tracestore.live.sweep.runner import run_sweep

        return run_sweep(self, expanded(config))

    # Read

    def resolve(self, ref: str) -> str:
        """The full ID of the event that a reference names."""
        with self.eventlog.reader() as reader:
            return resolve(reader, ref).id.hex()

    def show(self, ref: str) -> dict[str, Any]:
        """One event: `id`, `parent`, `branch`, `kind`, `step` and its own fields."""
        with self.eventlog.reader() as reader:
            return reader.events([resolve(reader, ref)])[0]

    def log(self, ref: str) -> list[dict[str, Any]]:
        """The prefix of an event, root first."""
        with self.eventlog.reader() as reader:
            return reader.log(resolve(reader, ref))

    def replay(self, ref: str) -> Replay:
        """The prefix of an event, ready to be given to a model."""
        from tracestore.replay import Replay

        return Replay(self.log(ref))

    def prefixes(self, ref: str) -> list[Replay]:
        """For each step of a path, from step 0 on, the prefix that `BRANCH@STEP` names.

        The path is read only once, so the prefixes share their events.
        """
        from tracestore.replay import by_step

        return by_step(self.log(ref))

    def exact_request(self, ref: str) -> dict[str, Any]:
        """The body that the model was sent for an event's step, if the proxy recorded it."""
        from tracestore.live.proxy.script import exact_request

        return exact_request(self, ref)

    def events(self, branch: str) -> list[dict[str, Any]]:
        """A branch's own events, then its outcomes and the annotations on those events."""
        with self.eventlog.reader() as reader:
            return reader.branch_events(require_branch(reader, branch))

    def follow(
        self,
        branch: str | None = None,
        *,
        after: str | None = None,
        interval: float = 0.2,
        idle: float | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Every event, or a branch's prefix and all that is written on it, now and as it arrives.

        Events come once each, in the order of their commits. To resume, give the last one's ID as
        `after`. It looks every `interval` seconds, and ends only after `idle` seconds of quiet.
        """
        from tracestore.log.follow import follow

        return follow(self.eventlog, branch, after, interval, idle)

    def tree(self, branch: str | None = None) -> pa.Table:
        """Every run, or the one that holds `branch`, with its forks and sub-agents, depth first.

        `level` is a row's depth in the tree. A sub-agent has no `parent`, but `spawned_by`.
        """
        from tracestore.query.tree import tree_table

        with self._snapshot() as snapshot:
            return tree_table(snapshot, branch)

    def diff(self, a: str, b: str) -> pa.Table:
        """Two paths aligned step by step: `change, kind, step_a, step_b, a, b, id_a, id_b`.

        The first row is the last `shared` event, if any. Then events are `same`, `changed`,
        `removed` (only in `a`) or `added`. The last six rows have no IDs: their kinds are
        `score`, `steps`, `calls`, `input_tokens`, `output_tokens` and `cost`. A last column,
        `first_difference`, is `a`, `b` or `ab` at each path's first call that the other does not
        make, whatever its ID and wording.
        """
        from tracestore.query.diff import diff

        with self.eventlog.reader() as reader:
            return diff(reader, a, b)

    # Query

    def branches(
        self,
        where: str | None = None,
        *,
        task: str | None = None,
        arm: str | None = None,
        failed: bool = False,
        tool: str | None = None,
        sort: str | None = None,
        limit: int | None = None,
        as_of: int | None = None,
        labels: Mapping[str, Any] | None = None,
    ) -> pa.Table:
        """A row per branch. Its counts cover the whole path, and so does `tool`.

        `sort` lists columns, each with `-` before it to descend: `-score,steps`.
        """
        from tracestore.query.select import branches

        with self._snapshot(as_of) as snapshot:
            return branches(
                snapshot,
                where,
                task=task,
                arm=arm,
                failed=failed,
                tool=tool,
                sort=sort,
                limit=limit,
                labels=labels,
            )

    def divergences(
        self, where: str | None = None, *, ignore: Sequence[str] = (), as_of: int | None = None
    ) -> pa.Table:
        """A row per lost run whose task was also won, with the first call of each that differs.

        The won run is the one that it follows longest, from the same agent if there is one.
        `ignore` names tools and arguments that make no difference.
        """
        from tracestore.query.divergences import divergences

        with self._snapshot(as_of) as snapshot:
            return divergences(snapshot, where, [ignore] if isinstance(ignore, str) else ignore)

    def ledger(
        self,
        where: str | None = None,
        *,
        sort: str | None = None,
        limit: int | None = None,
        as_of: int | None = None,
    ) -> pa.Table:
        """A row per continuation, scored against its parent."""
        from tracestore.query.select import read_view

        with self._snapshot(as_of) as snapshot:
            return read_view(snapshot, "ledger", where, sort, limit)

    def sot(
        self, where: str | None = None, *, run: str | None = None, as_of: int | None = None
    ) -> pa.Table:
        """The stepwise outcome table: a row per run, step and arm that was measured."""
        from tracestore.query.outcomes import outcome_table

        with self._snapshot(as_of, run) as snapshot:
            return outcome_table(snapshot, where, run)

    def sot_coverage(
        self, where: str | None = None, *, run: str | None = None, as_of: int | None = None
    ) -> pa.Table:
        """A row per run, non-terminal step and arm: `measured`, `errored` or `missing`."""
        from tracestore.query.outcomes import coverage

        with self._snapshot(as_of) as snapshot:
            return coverage(snapshot, where, run)

    def sot_summary(
        self, where: str | None = None, *, run: str | None = None, as_of: int | None = None
    ) -> pa.Table:
        """Per arm, recovery on failed runs and harm on successful ones, raw and net of rewinds.

        Each mean has a 95% interval over tasks. A sampled cell is weighted by its chance.
        """
        from tracestore.query.effects import effects

        with self._snapshot(as_of, run) as snapshot:
            return effects(snapshot, where)

    def summary(
        self,
        where: str | None = None,
        *,
        by: str | None = "benchmark,agent",
        k: int | None = None,
        labels: Mapping[str, Any] | None = None,
        failed: bool = False,
        as_of: int | None = None,
    ) -> pa.Table:
        """Success rates and mean costs of runs, a row for each value of the columns or labels `by`.

        `pass_at_k` estimates that at least one of `k` attempts succeeds, and `pass_all_k` that all
        do. By default `k` is the most that every task has enough scored attempts for.
        """
        from tracestore.query.summary import summary

        with self._snapshot(as_of) as snapshot:
            return summary(snapshot, where, by, k, labels, failed)

    def compare(
        self,
        a: str,
        b: str,
        *,
        where: str | None = None,
        by: str | None = None,
        as_of: int | None = None,
        on: str | None = None,
        tasks: bool = False,
    ) -> pa.Table:
        """Arm `a` against arm `b`, in pairs, with an interval and a test over whole clusters.

        `where` and `by` take the columns of `branches` and `ledger`. `by` gives a row for each
        value of one column or several, as in `benchmark,agent`; a pair has the value of `a`.

        With `on`, such as `agent`, `a` and `b` are values of that column or label, and whole runs
        are paired by task. `tasks` then gives a row for each pair instead.
        """
        from tracestore.query.compare import compare
        from tracestore.query.compare_runs import compare_runs

        if tasks and on is None:
            raise InputError("--tasks needs --on (on=...), as in --on agent.")
        with self._snapshot(as_of) as snapshot:
            if on is not None:
                return compare_runs(snapshot, a, b, on, where, by, tasks)
            return compare(snapshot, a, b, where, by)

    def revisions(
        self,
        where: str | None = None,
        *,
        within: int | None = None,
        forks: bool = False,
        as_of: int | None = None,
    ) -> pa.Table:
        """ControlScope's accounting, a row per arm. `within` counts successes in so many calls.

        With `forks`, a row per fork point and continuation instead: whether a repair was
        available, which was selected, and the selection gap.
        """
        from tracestore.query.revisions import revisions

        with self._snapshot(as_of) as snapshot:
            return revisions(snapshot, where, within, forks)

    def search(
        self,
        text: str,
        *,
        where: str | None = None,
        kind: str | None = None,
        limit: int | None = None,
        as_of: int | None = None,
    ) -> pa.Table:
        """The events that hold this literal text, in any case, oldest first.

        `where` picks branches. The first search after an ingest extends the index.
        """
        from tracestore.query.search import catch_up, search

        catch_up(self.eventlog)
        with self._snapshot(as_of) as snapshot:
            return search(snapshot, text, where, kind, limit)

    def stats(self, *, as_of: int | None = None) -> pa.Table:
        """One row of what the store holds. `position` is what `as_of` takes to return here."""
        from tracestore.query.contents import stats

        with self._snapshot(as_of) as snapshot:
            return stats(snapshot, with_size=as_of is None)

    def sql(
        self,
        query: str,
        parameters: Parameters | None = None,
        *,
        as_of: int | None = None,
        timeout: float | None = None,
    ) -> pa.Table:
        """Run one SELECT over the views. It cannot write. `timeout` is in seconds.

        `parameters` is a dictionary for marks such as `:task`, or a list for `?` marks.
        """
        from tracestore.query.sql import answer

        with (
            self._snapshot(as_of) as snapshot,
            answer(snapshot, query, timeout, parameters) as rows,
        ):
            return rows.read_all()

    def views(self, name: str | None = None) -> pa.Table:
        """The columns that `sql` can read: `view, column, type, meaning, about`."""
        from tracestore.query.select import describe_views

        return describe_views(name)

    def save(
        self,
        table: pa.Table | str,
        path: StrPath,
        *,
        engine: str = "pyarrow",
        as_of: int | None = None,
        parameters: Parameters | None = None,
    ) -> int:
        """Write a table, or a query's rows without holding them all, and return how many.

        The suffix picks Parquet, CSV or JSON Lines. A Parquet file records the log's digest and
        the query, and `engine` may be `fastparquet`. An old file stays until the new is complete.
        """
        from tracestore.query.save import save

        return save(self.eventlog, table, path, engine, as_of, parameters)

    # Value of Steering

    def studies(
        self,
        where: str | None = None,
        *,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> list[Study]:
        """What `ValueOfSteering` takes: an opaque study for each benchmark and agent.

        `where` picks runs by the columns of `branches`, or failing that cells by those of `sot`.
        `signals` keeps some signals or families. `top_k` derives signals from that many
        alternatives per token. `dataset` and the `vos_` methods take the same three.
        """
        from tracestore.vos.from_store import read_studies

        return read_studies(self, where, signals, top_k)

    def dataset(
        self,
        mode: Mode = "offline",
        *,
        where: str | None = None,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> pa.Table:
        """The training set: a row per measured cell, with features, weights, labels and splits."""
        from tracestore.vos.dataset import dataset

        return dataset(self.studies(where, signals=signals, top_k=top_k), mode)

    def vos_train(
        self,
        mode: Mode = "offline",
        *,
        arm: str | None = None,
        threshold: Threshold = "paper",
        alpha: float | None = None,
        confidence: float | None = None,
        impute: bool = False,
        seed: int = 0,
        where: str | None = None,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> Monitors:
        """A monitor for each benchmark and agent: for one arm, or routed among all mechanisms."""
        from tracestore.vos.estimators import ValueOfSteering, train

        estimator = ValueOfSteering(
            mode,
            arm=arm,
            threshold=threshold,
            alpha=alpha,
            confidence=confidence,
            impute=impute,
            random_state=seed,
        )
        return train(estimator, self.digest(), self.studies(where, signals=signals, top_k=top_k))

    def vos_suggest(
        self,
        branch: str,
        monitor: AnyMonitor,
        *,
        allow_missing: bool = False,
    ) -> Suggestion:
        """Whether to steer a branch, at which reference, with which arm and for what gain."""
        from tracestore.vos.advice import suggest

        return suggest(self, branch, monitor, allow_missing)

    def vos_values(
        self,
        branch: str,
        monitor: AnyMonitor,
        *,
        allow_missing: bool = False,
    ) -> pa.Table:
        """The monitor's predicted gain for each step of a branch and each of its arms."""
        from tracestore.vos.advice import values

        return values(self, branch, monitor, allow_missing)

    def vos_evaluate(
        self,
        mode: Mode | None = None,
        *,
        arm: str | None = None,
        matched: str | None = None,
        threshold: Threshold = "paper",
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
        monitor: AnyMonitor | None = None,
        where: str | None = None,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> pa.Table:
        """A row per benchmark, agent, policy and arm, averaged over the test halves.

        Baselines run under their own mechanism and under `matched`. `curve` gives a row per harm
        budget, and `labels` and `families` the ablations. `net` refuses a table with no rewinds.
        `lenient` bounds the gain where a pick has no cell. `mode` is offline by default. With a
        `monitor`, nothing is trained: it is scored, in its own mode, on tasks new to it.
        """
        from tracestore.vos.evaluate import evaluate_store
        from tracestore.vos.evaluate.policies import Design
        from tracestore.vos.trigger import Rule

        rule = Rule(threshold, alpha, confidence)
        design = Design(mode or "offline", rule, arm, matched, impute, curve, labels, families)
        return evaluate_store(
            self,
            design,
            monitor,
            mode=mode,
            where=where,
            signals=signals,
            top_k=top_k,
            splits=splits,
            net=net,
            lenient=lenient,
            jobs=jobs,
        )

    def vos_diagnose(
        self,
        where: str | None = None,
        *,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> dict[str, pa.Table]:
        """The tables `whether`, `where` and `which`, by name."""
        from tracestore.vos.diagnosis import diagnose

        return diagnose(self.studies(where, signals=signals, top_k=top_k))

    def vos_plan(
        self,
        budget: int | None = None,
        *,
        arms: Sequence[str] | None = None,
        monitor: AnyMonitor | None = None,
        seed: int = 0,
        where: str | None = None,
        signals: Sequence[str] | None = None,
        top_k: int | None = None,
    ) -> pa.Table:
        """Choose `budget` more cells to run, log every cell's probability, and return the chosen.

        Later batches favour the cells that earlier ones show to be valuable. With a `monitor`,
        only its picks are chosen. `where` picks whole runs.
        """
        from tracestore.vos.plan import plan_store

        events, chosen = plan_store(self, budget, arms, monitor, seed, where, signals, top_k)
        self.append(events)
        return chosen

    def vos_planned(self, where: str | None = None) -> pa.Table:
        """Every cell that a plan chose. Those not `measured` wait to be run."""
        from tracestore.vos.from_store import read_studies
        from tracestore.vos.samples import all_planned

        return all_planned(read_studies(self, where, whole_runs=True, as_planned=True))

    # Export

    def export(self, *branches: str, where: str | None = None) -> Iterator[bytes]:
        """The log as lines of native JSON, from one snapshot. Ingest reads them to the same IDs.

        Name `branches`, or choose them by `where`, to get only those and the prefixes they need.
        """
        from tracestore.log.export import export
        from tracestore.query.select import chosen_branches

        return export(self.eventlog, chosen_branches(self.eventlog, branches, where))

    def export_to(self, path: StrPath, *branches: str, where: str | None = None) -> int:
        """Export to a file, whole or not at all, and return the number of events in it.

        A name that ends in `.gz` or `.zst` is compressed.
        """
        from tracestore.log.export import write_lines

        return write_lines(expanded(path), self.export(*branches, where=where))

    def preferences(
        self,
        where: str | None = None,
        *,
        steering: bool = True,
        across_runs: bool = False,
        for_templates: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """`prompt`, `chosen` and `rejected` messages for each fork point whose scores differ.

        The best and the worst are taken among the parent and the continuations that `where` picks.
        Without `steering`, the messages that steered them are left out. `for_templates` gives
        messages in the form of `sft`. So does `across_runs`, which pairs each lost run with a won
        run of its task instead.
        """
        from tracestore.query.preferences import preferences
        from tracestore.query.training import preferences_across_runs

        with self._snapshot() as snapshot:
            if across_runs:
                yield from preferences_across_runs(snapshot, where, steering)
            else:
                yield from preferences(snapshot, where, steering, for_templates)

    def export_preferences(
        self,
        path: StrPath,
        *,
        where: str | None = None,
        steering: bool = True,
        across_runs: bool = False,
        for_templates: bool = False,
    ) -> int:
        """Write `preferences` as JSON Lines, whole or not at all, and return how many."""
        from tracestore.log.export import write_records

        pairs = self.preferences(
            where, steering=steering, across_runs=across_runs, for_templates=for_templates
        )
        return write_records(expanded(path), pairs)

    def sft(
        self,
        *branches: str,
        where: str | None = None,
        labels: Mapping[str, Any] | None = None,
        steering: bool = True,
    ) -> Iterator[dict[str, Any]]:
        """Each selected branch's `messages` and `tools`, as chat templates take them.

        Arguments are objects, and content is always text.
        """
        from tracestore.query.training import sft

        with self._snapshot() as snapshot:
            yield from sft(snapshot, branches, where, labels, steering)

    def export_sft(
        self,
        path: StrPath,
        *branches: str,
        where: str | None = None,
        labels: Mapping[str, Any] | None = None,
        steering: bool = True,
    ) -> int:
        """Write `sft` as JSON Lines, whole or not at all, and return the number of records."""
        from tracestore.log.export import write_records

        records = self.sft(*branches, where=where, labels=labels, steering=steering)
        return write_records(expanded(path), records)

    def export_lake(self, folder: StrPath) -> int:
        """Add what is new to a folder of partitioned Parquet, and return the number of events."""
        from tracestore.query.lake import export

        with self._snapshot() as snapshot:
            return export(snapshot, expanded(folder))

    # Check and correct

    def verify(self, *, expect: str | None = None) -> Verification:
        """Check hashes, parent links, payloads and projections, and the digest if one is given."""
        from tracestore.log.verify import verify

        with self.eventlog.reader() as reader:
            return verify(reader, expect)

    def digest(self) -> str:
        """A hash of the whole log that does not depend on the order of ingest."""
        from tracestore.log.digest import log_digest

        with self.eventlog.reader() as reader:
            return log_digest(reader)

    def rebuild(self) -> int:
        """Derive the projections from the log again, and return the number of branches."""
        from tracestore.log.rebuild import rebuild

        with self.eventlog.locked() as transaction:
            return rebuild(transaction)

    def correct(
        self,
        *runs: str,
        where: str | None = None,
        task: str | None = None,
        benchmark: str | None = None,
        agent: str | None = None,
        reason: str | None = None,
    ) -> int:
        """Give runs another task, benchmark or agent in every table, and return how many changed.

        Name the `runs`, or pick them by `where`. It appends an annotation, so IDs stay.
        """
        from tracestore.log.correct import correct
        from tracestore.query.select import chosen_runs

        values = {"task": task, "benchmark": benchmark, "agent": agent}
        return correct(self.eventlog, chosen_runs(self.eventlog, runs, where), values, reason)

    def retract(self, *branches: str, reason: str | None = None, undo: bool = False) -> int:
        """Hide branches and their descendants from every table, or with `undo` show them again.

        It appends an event and removes nothing. Returns how many branches went or came back.
        """
        from tracestore.log.retract import retract

        return retract(self.eventlog, branches, reason, undo)

    def retractions(self) -> list[dict[str, Any]]:
        """The retractions that are in force, as events."""
        from tracestore.log.retract import retractions

        with self.eventlog.reader() as reader:
            return retractions(reader)

    def erase(
        self,
        *refs: str,
        containing: str | None = None,
        part: Literal["body", "meta"] | None = None,
        reason: str | None = None,
        dry_run: bool = False,
    ) -> list[dict[str, str]]:
        """Remove payloads for good: those of some events, or all that contain a text.

        Equal payloads on other events go too, and are kept out from then on. IDs stay, and each
        removal is recorded. Returns the `id`, `branch`, `kind` and `part` of each.
        """
        from tracestore.log.erase import erase

        return erase(self.eventlog, refs, containing, part, reason, dry_run)

    def _snapshot(
        self, as_of: int | None = None, run: str | None = None
    ) -> AbstractContextManager[Snapshot]:
        from tracestore.query.snapshot import open_snapshot

        return open_snapshot(self.eventlog, as_of, run)
