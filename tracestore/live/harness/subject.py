"""The agent of a study that is a program of the user's own, reached through the proxy."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tracestore.errors import InputError, warn
from tracestore.live.changes import check_served, models_of
from tracestore.live.config import Config
from tracestore.live.harness.watcher import Watcher
from tracestore.live.jobs import Spec, setup_digest
from tracestore.live.protocols import State
from tracestore.live.proxy.episode import run_episode
from tracestore.live.proxy.harness import Harness, HarnessTable
from tracestore.live.session import Session
from tracestore.live.steering.arms import Arm
from tracestore.live.steering.episode import Signals
from tracestore.live.steering.policy import Steerer
from tracestore.live.steering.self_evaluation import Lacking
from tracestore.live.steering.subject import TABLES, Runs
from tracestore.schema.kinds import Json
from tracestore.text import and_more

if TYPE_CHECKING:
    from tracestore.live.store import Store


class HarnessSubject:
    """What `[harness]` describes."""

    def __init__(self, config: Config) -> None:
        config.allow("harness", *TABLES)
        self._config, self.runs = config, config.table("runs", Runs)
        ignore = [*config.table("harness", HarnessTable).ignore, *config.settings.ignore]
        self._harness, self._lacking = (
            Harness.configured(config, ignore=ignore, quiet=True),
            Lacking(),
        )
        self._stored: list[Json] | None = None
        self.identity = identity_of(self._harness)
        self._check_runs()
        with config.blame("harness"):
            self._harness.check()

    def _check_runs(self) -> None:
        runs, error = self.runs, self._config.error
        if (runs.tasks is None) == (runs.where is None):
            problem = "[runs] needs either `tasks` to record, or `where` to pick stored runs."
            raise error(problem, "runs", "where")
        if "max_steps" in runs.model_fields_set:
            problem = "a harness ends its own episodes. Use its own limit, or [harness] timeout."
            raise error(problem, "runs", "max_steps")
        if runs.where is not None and runs.practice and isinstance(runs.practice, int):
            raise error("beside `where`, list the practice tasks by name.", "runs", "practice")
        if runs.where is not None and "draws" in runs.model_fields_set:
            raise error("`where` records no runs, so leave out `draws` here.", "runs", "draws")

    def tasks(self) -> list[str]:
        return self.runs.tasks or []

    def stored(self, store: "Store") -> list[Json] | None:
        """They are picked once, so that a sweep does not go on to continue what it adds."""
        if self.runs.where is not None and self._stored is None:
            self._stored = self._pick(store, self.runs.where)
        return self._stored

    def _pick(self, store: "Store", where: str) -> list[Json]:
        try:
            rows = store.branches(where).to_pylist()
        except InputError as error:
            raise self._config.error(error.problem, "runs", "where") from None
        practice = f"{self._config.name}/practice/"
        runs = [r for r in rows if r["parent"] is None and not r["branch"].startswith(practice)]
        unscored = (row["branch"] for row in runs if row["score"] is None)
        if names := [name for name in unscored if "spawned_by" not in store.show(f"{name}@e0")]:
            warn(f"runs without a score are left out: {and_more(names, 3)}.")
        if not (scored := [row for row in runs if row["score"] is not None]):
            problem = f"no scored run matches {where!r}. `tracestore branches` lists the runs."
            raise self._config.error(problem, "runs", "where")
        return scored

    def opening(self, task: str) -> Json:
        setup = setup_digest(self._config, **self.identity)
        labels = {"benchmark": self.runs.benchmark or self._config.name, "agent": self.runs.agent}
        return {"kind": "run", "task": task, **labels, "meta": {"setup": setup}}

    def need_model(self, name: str, table: str, key: str) -> None:
        """Without a table of its own, `agent` is the model that the harness asks."""
        if name != "agent":
            self._config.need_model(name, table, key)

    def check(self, events: Sequence[Json], spec: Spec) -> None:
        """The proxy checks a prefix when it reads it."""

    def check_policy(self, policy: Steerer, table: str) -> None:
        if self.runs.where is not None:
            raise self._config.error("a policy steers new runs, so [runs] needs `tasks`.", table)
        if not policy.online:
            problem = "a harness is steered as it goes. Train the monitor with --mode online."
            raise self._config.error(problem, table, "monitor")

    def record(
        self, session: Session, signals: Signals, on_failure: Callable[[State], None] | None = None
    ) -> None:
        watcher = Watcher(signals, self._lacking)
        score = run_episode(self._harness, session, watch=watcher, logprobs=signals != "none")
        if on_failure and watcher.state and score is not None and score < 1:
            on_failure(watcher.state)

    def go_on(self, session: Session, ref: str, mechanism: Arm | None) -> None:
        run_episode(self._harness, session, mechanism=mechanism, logprobs=False)
        run = session.store.log(ref)[0]
        if "proxy" in run.get("meta", {}):  # An imported log may spell a model in its own way.
            known = models_of(session.store.events(run["branch"]))
            for name in models_of(e for e in session.events if e["branch"] == session.branch):
                check_served(name, known, self._config)

    def steer(self, session: Session, policy: Steerer, twin: str) -> None:
        own, session.stream = session.stream, twin
        watcher = Watcher(
            policy.signals, self._lacking, policy, lambda: setattr(session, "stream", own)
        )
        run_episode(self._harness, session, watch=watcher)


def identity_of(harness: Harness) -> Json:
    """What shapes a harness's episodes, for a digest. Paths may move, and limits may change."""
    workspace = harness.workspace and harness.workspace.name
    return {"command": list(harness.command), "score": harness.score, "workspace": workspace}
