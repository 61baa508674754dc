"""Runs jobs in one process, on threads, and appends each job's branch all at once."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from tracestore.errors import InputError
from tracestore.live.cache import Replies
from tracestore.live.config import Config
from tracestore.live.jobs import Job, Study, exists
from tracestore.live.protocols import FATAL
from tracestore.live.session import Models, Session, Stopped, describe, fault_meta
from tracestore.schema.kinds import Json

if TYPE_CHECKING:
    from tracestore.live.store import Store


@dataclass(frozen=True)
class Result:
    """How an attempt ended. A stopped one has left nothing in the log."""

    branch: str
    status: Literal["scored", "errored", "stopped"]
    reason: str = ""


def build_study(config: Config) -> Study:
    """The study that the configuration describes. A `[workflows]` table makes it a review study."""
    # Each kind loads much that the other does not need.
    if "workflows" in config.data:
        from tracestore.live.workflows.jobs import WorkflowStudy

        return WorkflowStudy(config)
    from tracestore.live.steering.jobs import SteeringStudy

    if "harness" in config.data:
        from tracestore.live.harness.subject import HarnessSubject

        return SteeringStudy(config, HarnessSubject(config))
    from tracestore.live.steering.loop import LoopSubject

    return SteeringStudy(config, LoopSubject(config))


class Worker:
    """A study with its models, in one process."""

    def __init__(self, config: Config, store: "Store") -> None:
        self.store, self.study = store, build_study(config)
        factories = config.models()
        store.append([])  # creates the store, which the cache may lie beside or inside
        cache = Replies(store.eventlog.database, config.name)
        self.models = Models(factories, cache, config.settings.budget)

    def run(self, job: Job, branch: str) -> Result:
        return run_job(self.store, self.models, self.study.run, job, branch)

    def close(self) -> None:
        self.models.cache.close()


def run_job(
    store: "Store", models: Models, play: Callable[[Job, Session], object], job: Job, branch: str
) -> Result:
    """Plays one attempt and appends its branch. One that breaks is stored as an errored draw."""
    if models.stop.is_set():
        return Result(branch, "stopped", "interrupted")
    session = Session(store, models, branch, job.stream)
    opening = [session.record(**job.opening)] if job.opening else []
    head = None if opening else store.resolve(branch)
    try:
        play(job, session)
        store.append(session.events, expected_head=head)
    except Stopped as stop:
        return Result(branch, "stopped", str(stop))
    except FATAL:
        raise
    except (Exception, SystemExit) as error:  # a user's environment may call sys.exit
        if models.stop.is_set():  # Ctrl-C reaches the environments' processes too
            return Result(branch, "stopped", "interrupted")
        if opening and exists(store, branch):  # another sweep of this study was quicker
            return Result(branch, "scored")
        outcome: Json = {"branch": branch, "kind": "outcome", "score": None, "status": "error"}
        outcome["meta"] = fault_meta(error)
        kept = [event for event in session.events if event["kind"] != "outcome"]
        try:
            store.append([*kept, outcome], expected_head=head)
        except InputError:  # the events themselves were the fault
            store.append([*opening, outcome], expected_head=head)
        return Result(branch, "errored", describe(error))
    scores = [event.get("score") for event in session.events if event["kind"] == "outcome"]
    if scores and scores[-1] is not None:
        return Result(branch, "scored")
    return Result(branch, "errored", "it ended without a score")


class JobRunner(Protocol):
    """What runs on the threads: a study's `Worker`, or a scan."""

    models: Models

    def run(self, job: Job, branch: str) -> Result: ...


class Threads:
    """Daemon threads, unlike an executor's, let a second Ctrl-C end the process at once."""

    def __init__(self, worker: JobRunner) -> None:
        self._worker = worker

    def submit(self, job: Job, branch: str) -> Future[Result]:
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(self._run(job, branch))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name=branch, daemon=True).start()
        return future

    def _run(self, job: Job, branch: str) -> Result:
        return self._worker.run(job, branch)

    def stop(self) -> None:
        """Lets the requests in flight finish, and starts no others."""
        self._worker.models.stop.set()

    def close(self) -> None:
        self.stop()
