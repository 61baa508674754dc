"""The agent of a study that runs in tracestore's own loop, in an `Environment`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tracestore.errors import MissingExtraError, warn
from tracestore.live.changes import agent_tables, check_served, listing_of, models_of, parts_of
from tracestore.live.config import Config
from tracestore.live.guesses import Guesses
from tracestore.live.jobs import Spec, groups_of, listing, setup_digest
from tracestore.live.messages import history
from tracestore.live.protocols import SetupError, State
from tracestore.live.session import Session
from tracestore.live.steering.arms import Arm
from tracestore.live.steering.episode import Episode, Setup, Signals, check_boundary
from tracestore.live.steering.policy import Steerer
from tracestore.live.steering.subject import TABLES, Runs
from tracestore.live.world import open_world
from tracestore.schema.kinds import Json

if TYPE_CHECKING:
    from tracestore.live.store import Store


class LoopSubject:
    """What `[environment]`, `[agent]` and `[models.agent]` describe."""

    def __init__(self, config: Config) -> None:
        config.allow("environment", "agent", *TABLES)
        self._config, self.runs = config, config.table("runs", Runs)
        self.identity: Json = {}
        if self.runs.where is not None:
            raise config.error("only a study with a [harness] takes `where`.", "runs", "where")
        config.need_model("agent", "models")
        self._setup = Setup(
            config.factory("environment", "environment"),
            config.build("agent", "agent", "chat"),
            self.runs.max_steps,
            config.noise,
        )
        self._made_with: Json = {"parts": parts_of(config, agent_tables(config))}
        self._tasks, self._groups = self._listed()
        if self.runs.tasks is None:
            self._made_with["listing"] = listing_of(config, self._tasks)

    def _listed(self) -> tuple[list[str], dict[str, str | None]]:
        """The tasks and their groups. A dry run can do with a count, and needs no data then."""
        runs = self.runs
        try:
            with listing(self._config) as environment:
                tasks = list(environment.tasks() if runs.tasks is None else runs.tasks)
                practice = [] if isinstance(runs.practice, int) else runs.practice
                return tasks, groups_of(environment, [*tasks, *practice])
        except (SetupError, MissingExtraError) as error:
            if not (self._config.dry_run and (count := Guesses.of(self._config).tasks)):
                raise
            warn(f"{error} Until then, a dry run counts the {count} tasks of [estimate].")
            return [f"task-{number}" for number in range(count)], {}

    def tasks(self) -> list[str]:
        return self._tasks

    def stored(self, store: "Store") -> None:
        return None

    def opening(self, task: str) -> Json:
        return {
            "kind": "run",
            "task": task,
            "benchmark": self.runs.benchmark or self._config.label("environment"),
            "agent": self.runs.agent or self._config.label("models.agent"),
            "group": self._groups.get(task),
            "meta": {
                "setup": setup_digest(
                    self._config, "agent", "models.agent", max_steps=self.runs.max_steps
                ),
                **self._made_with,
            },
        }

    def need_model(self, name: str, table: str, key: str) -> None:
        self._config.need_model(name, table, key)

    def check(self, events: Sequence[Json], spec: Spec) -> None:
        check_boundary([*events, {"kind": "steering"}] if spec.get("steer") else events)
        if events[-1]["step"] >= self.runs.max_steps:
            problem = (
                f"the prefix has {events[-1]['step']} steps, which leaves none. Raise max_steps."
            )
            raise self._config.error(problem, "runs", "max_steps")

    def check_policy(self, policy: Steerer, table: str) -> None:
        """Any policy can steer it."""

    def record(
        self, session: Session, signals: Signals, on_failure: Callable[[State], None] | None = None
    ) -> None:
        with open_world(self._setup.environment, session.events[0]["task"]) as world:
            episode = Episode(self._setup, world, session, signals)
            episode.begin()
            episode.play()
            if episode.finish() < 1 and on_failure:
                on_failure(episode.state())

    def go_on(self, session: Session, ref: str, mechanism: Arm | None) -> None:
        events = session.store.log(ref)
        with open_world(self._setup.environment, events[0]["task"]) as world:
            episode = Episode(self._setup, world, session, "none")
            episode.check_model = self._model_check(session, events[0])
            episode.resume(events, history(events))
            if mechanism and episode.status is None:
                episode.steer(mechanism)
            episode.play()
            episode.finish()

    def _model_check(self, session: Session, run: Json) -> Callable[[str | None], None]:
        """Holds a sweep's cells, and any rewind, to the models that answered in their run."""
        opening = (session.events or session.store.events(session.branch))[0]
        is_bound = opening.get("arm") == "rewind" or "setup" in opening.get("meta", {})
        known = models_of(session.store.events(run["branch"])) if is_bound else []
        return partial(check_served, known=known, config=self._config)

    def steer(self, session: Session, policy: Steerer, twin: str) -> None:
        policy.run(self._setup, session.events[0]["task"], session, twin)
