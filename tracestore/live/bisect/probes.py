"""Runs a search's probes, with a harness behind the proxy or with tracestore's own loop."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from tracestore.errors import InputError, warn
from tracestore.files import expanded
from tracestore.live.bisect.question import Question
from tracestore.live.changes import agent_tables, parts_of
from tracestore.live.config import Config
from tracestore.live.harness.subject import identity_of
from tracestore.live.jobs import Job, Spec
from tracestore.live.proxy.commands import StrPath, configure, mechanism_named, open_models
from tracestore.live.proxy.episode import run_episode
from tracestore.live.proxy.harness import Harness
from tracestore.live.proxy.script import read_script
from tracestore.live.rewinds import changes_since
from tracestore.live.session import Session
from tracestore.live.steering.arms import Arm
from tracestore.live.sweep.worker import Result, Worker, run_job
from tracestore.schema.kinds import Json

if TYPE_CHECKING:
    from tracestore.live.store import Store


class Prober(NamedTuple):
    identity: Json
    """What shapes the agent's episodes."""
    run: Callable[[Job], Result]


class Agent(NamedTuple):
    """Without a harness, it is the agent and the environment that the configuration describes."""

    harness: Harness | None
    config: Config | None

    @classmethod
    def configured(cls, path: StrPath | None, **options: Any) -> "Agent":
        config = None if path is None else Config.read(expanded(path))
        if not config or options["command"] or "environment" not in config.data:
            return cls(*configure(config, **options, quiet=True))
        if "workflows" in config.data:
            raise config.error("bisect cannot search the runs of a workflow study.", "workflows")
        if any(options.values()):
            raise InputError("--workspace, --score, --ignore and --timeout need a command.")
        return cls(None, config)

    def prober(
        self, store: "Store", latest: str, question: Question
    ) -> AbstractContextManager[Prober]:
        """`latest` is the last event that a probe may start from."""
        if self.harness:
            return _behind_proxy(store, latest, self.harness, self.config, question)
        assert self.config
        return _in_environment(store, latest, self.config, question)


@contextmanager
def _behind_proxy(
    store: "Store", latest: str, harness: Harness, config: Config | None, question: Question
) -> Iterator[Prober]:
    read_script(store, latest).check_continuable()
    arm = None if question.steer is None else Arm.saying(question.steer)
    if question.arm is not None:
        arm = mechanism_named(question.arm, config, store)
    arm = arm and arm.delivering(question.deliver)

    def play(job: Job, session: Session) -> None:
        run_episode(harness, session, mechanism=arm, cached=False, logprobs=False)

    with open_models(store, config) as models:
        yield Prober(identity_of(harness), lambda job: run_job(store, models, play, job, job.name))


@contextmanager
def _in_environment(
    store: "Store", latest: str, config: Config, question: Question
) -> Iterator[Prober]:
    spec: Spec = {} if question.deliver is None else {"deliver": question.deliver}
    if question.steer is not None:
        spec["steer"] = question.steer
    elif question.arm is not None:
        spec["mechanism"] = question.arm
    with closing(Worker(config, store)) as worker:
        events = store.log(latest)
        worker.study.check(events, spec)
        if changes := changes_since(store, config, events[0], worker.models):
            warn(f"the probes have another {' and '.join(changes)} than the run had")
        identity: Json = {"max_steps": config.section("runs").get("max_steps")}
        identity |= parts_of(config, agent_tables(config))
        yield Prober(identity, lambda job: worker.run(replace(job, spec=spec), job.name))
