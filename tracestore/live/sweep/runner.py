"""Runs the branches that a study wants and the log lacks. The log alone records progress."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tracestore.live.config import Config, Settings
from tracestore.live.jobs import Job, Study, progress_of, retracted_attempts
from tracestore.live.sweep.cluster import Cluster
from tracestore.live.sweep.cost import Rates
from tracestore.live.sweep.power import Compares, detectable_range
from tracestore.live.sweep.status import Status
from tracestore.live.sweep.worker import Result, Threads, Worker, build_study
from tracestore.log.eventlog import NoStoreError
from tracestore.schema.kinds import Json

if TYPE_CHECKING:
    from tracestore.live.store import Store


@dataclass
class Phase:
    """How many of a phase's branches were there before, and what became of the missing ones."""

    name: str
    done: int = 0
    missing: int = 0
    scored: int = 0
    errored: int = 0
    estimated_tokens: int = 0
    estimated_cost: float | None = None
    """In a dry run, if a model has a price or the finished branches say what they cost."""
    detectable_min: float | None = None
    detectable_max: float | None = None
    """In a dry run, the range of the least difference between two arms that it could detect."""


@dataclass
class SweepReport:
    """`stopped` is `budget`, `interrupted` or `errors` if the sweep ended early."""

    phases: list[Phase] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    tokens: int = 0
    """What the study paid for while this sweep ran. Answers from the cache are free."""
    stopped: str | None = None

    @property
    def complete(self) -> bool:
        return not self.stopped and not self.errors


OnProgress = Callable[[Phase], None]


def run_sweep(
    store: "Store", config: Config | str | Path, *, progress: OnProgress | None = None
) -> SweepReport:
    """Runs what is missing, phase by phase. It may be killed at any moment and called again."""
    config = config if isinstance(config, Config) else Config.read(config)
    report = SweepReport()
    if (
        config.settings.ray not in (None, "local")
        and store.eventlog.database.dialect != "postgresql"
    ):
        problem = "workers on other machines need PostgreSQL: pass --store postgresql://..."
        raise config.error(problem, "sweep", "ray")
    with closing(Worker(config, store)) as worker:
        spent = worker.models.cache.spent()
        pool = Cluster(worker, config) if config.settings.ray else Threads(worker)
        status, ending = (
            Status(worker.models.cache, config.settings.budget, report.phases),
            "errors",
        )

        def advance(phase: Phase) -> None:
            status.update()
            if progress:
                progress(phase)

        try:
            with closing(pool):
                for name in worker.study.phases:
                    phase, missing = _survey(worker.study, name, store, *progress_of(store))
                    report.phases.append(phase)
                    drain(pool, missing, config.settings, report, advance)
                    if report.stopped:
                        break
            ending = "finished"
        finally:
            status.tell(report.stopped or ending)
        report.tokens = worker.models.cache.spent() - spent
    return report


def estimate_sweep(store: "Store", config: Config | str | Path) -> list[Phase]:
    """The dry run: what a sweep would run, and its tokens. It asks no model and writes nothing."""
    config = config if isinstance(config, Config) else Config.read(config)
    study, phases = build_study(replace(config, dry_run=True)), []
    try:
        done, attempts = progress_of(store)
    except NoStoreError:
        done, attempts = {}, Counter()
    own = [row for name, row in done.items() if name.startswith(f"{config.name}/")]
    scores = [row["score"] for row in own if row["parent"] is None]
    rates = Rates(store, config, [row["branch"] for row in own])
    for name in study.phases:
        phase, _ = _survey(study, name, store, done, attempts)
        jobs, tokens = study.forecast(name, store, done)
        phase.missing += jobs
        phase.estimated_tokens += tokens
        if (rate := rates.of(study, name, done)) is not None:
            phase.estimated_cost = round(rate * phase.estimated_tokens, 4)
        if isinstance(study, Compares):
            clusters, arms = study.comparison(name, store, done)
            if arms and clusters > 1:
                pairs = (phase.done + phase.missing) / arms
                found = detectable_range(clusters, pairs, scores)
                phase.detectable_min, phase.detectable_max = found
        phases.append(phase)
    return phases


def _survey(
    study: Study, name: str, store: "Store", done: dict[str, Json], attempts: Counter[str]
) -> tuple[Phase, list[tuple[Job, str]]]:
    jobs = {job.name: job for job in study.jobs(name, store, done)}
    for hidden, number in retracted_attempts(store).items() if attempts else ():
        if hidden in jobs:
            jobs[hidden] = replace(jobs[hidden], retracted=number)
    missing = [
        (job, f"{job.name}~{attempts[job.name] + 1}" if attempts[job.name] else job.name)
        for job in jobs.values()
        if job.name not in done
    ]
    # Retries go last, or draws that always fail would stop every sweep before it reached the rest.
    missing.sort(key=lambda each: attempts[each[0].name])
    tokens = sum(job.tokens for job, _ in missing)
    return Phase(name, len(jobs) - len(missing), len(missing), estimated_tokens=tokens), missing


def drain(
    pool: Threads,
    missing: Sequence[tuple[Job, str]],
    settings: Settings,
    report: SweepReport,
    progress: OnProgress,
) -> None:
    """Runs the missing jobs of the report's last phase, until they are done or it must stop."""
    phase, waiting = report.phases[-1], deque(missing)
    running: set[Future[Result]] = set()
    fatal: BaseException | None = None
    errors_in_a_row = 0
    progress(phase)
    while running or (waiting and not report.stopped):
        try:
            while waiting and not report.stopped and len(running) < settings.concurrency:
                running.add(pool.submit(*waiting.popleft()))
            finished, running = wait(running, timeout=1, return_when=FIRST_COMPLETED)
            for future in finished:
                if error := future.exception():
                    fatal, report.stopped = fatal or error, "errors"
                    pool.stop()
                elif (result := future.result()).status == "stopped":
                    report.stopped = report.stopped or result.reason
                elif result.status == "scored":
                    phase.scored, errors_in_a_row = phase.scored + 1, 0
                else:
                    phase.errored, errors_in_a_row = phase.errored + 1, errors_in_a_row + 1
                    report.errors[result.branch] = result.reason
                    if errors_in_a_row >= settings.max_errors and waiting:
                        report.stopped = report.stopped or "errors"
            if finished:
                progress(phase)
        except KeyboardInterrupt:
            if report.stopped == "interrupted":
                raise
            report.stopped = "interrupted"  # answers on their way are paid for: wait for them
            pool.stop()
    if fatal:
        raise fatal
