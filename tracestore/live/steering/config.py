"""A steering study's configuration: its tables, checked in full before any model is asked."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from tracestore.errors import warn
from tracestore.live.changes import parts_of
from tracestore.live.config import Config, Table
from tracestore.live.guesses import Guesses
from tracestore.live.jobs import escaped, setup_digest
from tracestore.live.plugins import BUILT_IN
from tracestore.live.steering.arms import Arm
from tracestore.live.steering.mechanisms import Memory
from tracestore.live.steering.policy import Steerer
from tracestore.live.steering.subject import Subject
from tracestore.live.world import fingerprint
from tracestore.schema.kinds import Json
from tracestore.vos.study import REWIND


class Continuations(Table):
    """`[continuations]`: the cells of the outcome table."""

    arms: list[str] = Field(default_factory=list)
    draws: PositiveInt | dict[str, PositiveInt] = 1
    """For each cell; or by arm, with one for those that are not named."""
    cells: Literal["all", "plan"] = "all"
    steps: list[NonNegativeInt] | None = None
    baselines: bool = True
    """Also run what `vos evaluate` weighs a gain against: the rewind, and a retry from step 0."""

    @property
    def adds_baselines(self) -> bool:
        """Where the cells were picked by a plan or by step, no others are paid for."""
        whole = self.cells == "all" and self.steps is None
        return self.baselines and whole and bool(set(self.arms) - {REWIND})

    @property
    def swept(self) -> list[str]:
        return list(dict.fromkeys([*self.arms, *[REWIND] * self.adds_baselines]))

    def draws_of(self, arm: str) -> int:
        return self.draws if isinstance(self.draws, int) else self.draws.get(arm, 1)


class Policy(Table):
    """`[policies.NAME]`: runs that a saved monitor steers."""

    monitor: str
    mode: Literal["online", "rollback"] | None = None
    times: PositiveInt = 1


UNSTEERED = "none"
"""The arm of the reference runs."""


class Design:
    """The tasks, the mechanisms and the policies of one study."""

    def __init__(self, config: Config, subject: Subject) -> None:
        self._config, self._subject, self.runs = config, subject, subject.runs
        self.continuations = config.table("continuations", Continuations)
        self.guesses = Guesses.of(config)
        self._read_tasks()
        self._mechanisms: dict[str, Arm] = {}
        self._parts: dict[str, dict[str, str]] = {}
        for arm in (*config.section("mechanisms"), *self.continuations.swept):
            self.mechanism(arm)
        draws = self.continuations.draws
        if isinstance(draws, dict) and (stray := draws.keys() - set(self.continuations.swept)):
            raise config.error(f"{min(stray)!r} is not among the arms.", "continuations", "draws")
        names = config.section("policies")
        self.untrained = [name for name in names if config.dry_run and not self._is_trained(name)]
        """The policies whose monitors do not exist yet, which only a dry run allows."""
        self.policies = {name: self._policy(name) for name in names if name not in self.untrained}

    @property
    def learners(self) -> dict[str, Memory]:
        """The mechanisms that learn from practice runs."""
        built = ((name, arm.mechanism) for name, arm in self._mechanisms.items())
        return {name: each for name, each in built if isinstance(each, Memory)}

    def has_mechanism(self, arm: str | None) -> bool:
        return arm in self._mechanisms or arm in BUILT_IN["mechanism"]

    def mechanism(self, arm: str) -> Arm:
        if arm not in self._mechanisms:
            table = f"mechanisms.{arm}"
            place = (table, "use") if self._config.section(table) else ("continuations", "arms")
            if "use" not in self._config.section(table) and not self.has_mechanism(arm):
                problem = (
                    f"unknown mechanism {arm!r}. Use one of {', '.join(BUILT_IN['mechanism'])}, "
                    f'or add [{table}] with use = "FILE.py:NAME".'
                )
                raise self._config.error(problem, *place)
            built = self._mechanisms[arm] = Arm.configured(self._config, arm)
            self._parts[arm] = parts_of(self._config, {"mechanism": table})
            if built.model is not None:
                self._subject.need_model(built.model, *place)
            if arm in self.learners and not self.practice:
                problem = "memory learns from other tasks. Set some aside in [runs]: practice = 10."
                raise self._config.error(problem, "runs", "practice")
        return self._mechanisms[arm]

    def branch(self, name: str, draw: int) -> str:
        return f"{self._config.name}/{escaped(name)}" + (f"#{draw}" if draw else "")

    def arm_meta(self, arm: str) -> Json:
        model = getattr(self._mechanisms[arm].mechanism, "model", None)
        tables = f"mechanisms.{arm}", f"models.{model}"
        setup = setup_digest(self._config, *tables, **self._subject.identity)
        return {"setup": setup, "parts": self._parts[arm]}

    def policy_meta(self, arm: str) -> Json:
        if arm not in self.policies:
            return {}
        policy = self.policies[arm]
        monitor = (self._config.folder / self._table(arm).monitor).read_bytes().hex()
        tables = "agent", "models.agent", f"policies.{arm}"
        arms = [{"setup": self.arm_meta(each)["setup"]} for each in policy.mechanisms]
        setup = setup_digest(self._config, *tables, file=fingerprint(monitor), arms=arms)
        return {"setup": setup, "predicted_delta": policy.monitor.expected_gain}

    def check_plan(self, arms: set[str]) -> None:
        """A planned cell that is never run would bias every estimate from the sample."""
        if missing := sorted(arms - set(self.continuations.arms)):
            problem = f"the plan has cells for {', '.join(missing)}. Add them to `arms`."
            raise self._config.error(problem, "continuations", "arms")
        if not arms and not (self._config.dry_run and self.guesses.cells):
            message = "no cell of this study is planned yet. Choose some with `tracestore vos plan`"
            warn(message)

    def _read_tasks(self) -> None:
        tasks, named = self._subject.tasks(), self.runs.practice
        practice = tasks[:named] if isinstance(named, int) else named
        if isinstance(named, int) or not self.runs.tasks:
            tasks = [task for task in tasks if task not in practice]
        if both := sorted(set(tasks) & set(practice)):
            problem = f"{both[0]!r} is both evaluated and used for practice. Remove it from one."
            raise self._config.error(problem, "runs", "practice")
        if not (tasks or self.runs.where) or not all(isinstance(task, str) for task in tasks):
            problem = "there must be at least one task beside the practice, each named by a string."
            raise self._config.error(problem, "runs", "tasks")
        self.practice = practice
        self.attempts = [(t, draw) for t in dict.fromkeys(tasks) for draw in range(self.runs.draws)]

    def _table(self, policy: str) -> Policy:
        return self._config.table(f"policies.{policy}", Policy)

    def _is_trained(self, policy: str) -> bool:
        file = self._table(policy).monitor
        if not (found := (self._config.folder / file).exists()):
            warn(f"{file} does not exist yet. Write it with `tracestore vos train`")
        return found

    def _policy(self, name: str) -> Steerer:
        from tracestore.vos import Monitor

        table, place = self._table(name), f"policies.{name}"
        monitor = Monitor.load(self._config.folder / table.monitor)
        online = table.mode == "online" if table.mode else monitor.mode == "online"
        if name in (UNSTEERED, "practice"):
            raise self._config.error(f"a policy cannot be named {name!r}. Rename it.", place)
        if online and monitor.mode != "online":
            problem = 'an offline monitor needs the whole run. Use mode = "rollback".'
            raise self._config.error(problem, place, "mode")
        extra = {"p_true", "verbal"} & set(monitor.signals)
        if self.runs.signals == "none" or (extra and self.runs.signals != "all"):
            problem = f'the monitor of [{place}] needs more signals. Use signals = "all".'
            raise self._config.error(problem, "runs", "signals")
        if seen := set(monitor.tasks) & {task for task, _ in self.attempts}:
            message = f"the monitor of {name!r} was trained on {len(seen)} of the tasks it steers"
            warn(f"{message}, which flatters it")
        mechanisms = {arm: self.mechanism(arm) for arm in monitor.arms}
        policy = Steerer(self.runs.signals, monitor, mechanisms, online, table.times)
        self._subject.check_policy(policy, place)
        return policy
