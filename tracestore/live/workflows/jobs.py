"""A study of revision scopes: source runs, then each arm from their paused calls."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from tracestore.errors import InputError, warn
from tracestore.live.changes import agent_tables, listing_of, parts_of
from tracestore.live.config import Config
from tracestore.live.jobs import (
    Done,
    Job,
    Spec,
    check_unchanged,
    escaped,
    groups_of,
    listing,
    setup_digest,
)
from tracestore.live.protocols import Environment
from tracestore.live.session import Session
from tracestore.live.workflows import sandbox
from tracestore.live.workflows.config import Arm, Workflow, read_arms
from tracestore.live.workflows.episode import Episode
from tracestore.live.workflows.frozen import recording
from tracestore.live.workflows.roles import ModelPlanner, ModelReviewer, configured
from tracestore.live.workflows.server import ServedWorkspace
from tracestore.schema.kinds import Json

if TYPE_CHECKING:
    from tracestore.live.store import Store

# Guesses for the dry run, until the log knows better.
_TOKENS_A_REQUEST, _TURNS_A_RUN, _CALLS_A_RUN = 2500, 3, 10


class WorkflowStudy:
    def __init__(self, config: Config) -> None:
        config.allow("workflows", "environment", "planner", "reviewer", "arms")
        self._config, self._settings = config, config.table("workflows", Workflow)
        self._arms = read_arms(config, self._settings.at)
        self._build_environment = config.factory("environment", "environment")
        self._planner = configured(config, "planner")
        self._parts, self._noise = parts_of(config, agent_tables(config)), config.noise
        self._reviewing = parts_of(config, {"reviewer": "reviewer"})
        reviews = any(_asks_reviewer(arm) for arm in self._arms.values())
        self._reviewer = configured(config, "reviewer") if reviews else None
        self.phases = ["sources", *dict.fromkeys(map(_phase, self._arms.values()))]
        self.phases.sort(key=["sources", "reviews", "frozen"].index)

    def jobs(self, phase: str, store: "Store", done: Done) -> list[Job]:
        jobs = self._sources
        if phase != "sources":
            finished = [source for source in jobs if source.name in done]
            jobs = [job for source in finished for job in self._forks(source, phase, store, done)]
        check_unchanged(self._config, store, jobs, done, "planner, reviewer, policy or budget")
        self._keep_to_words(jobs, store, done)
        return jobs

    def forecast(self, phase: str, store: "Store", done: Done) -> tuple[int, int]:
        waiting = sum(source.name not in done for source in self._sources)
        tokens = [self._tokens(*cell) for cell in self._guessed_cells(phase)]
        repeats = waiting * self._settings.draws
        return repeats * len(tokens), repeats * sum(tokens)

    def shares(self, phase: str, store: "Store", done: Done) -> dict[str, float]:
        cells = self._guessed_cells(phase)
        total = sum(self._tokens(*cell) for cell in cells)
        if not total or not isinstance(self._reviewer, ModelReviewer):
            return {}
        reviews = sum(_reviews(*cell) for cell in cells)
        return {self._reviewer.model: _TOKENS_A_REQUEST * reviews / total}

    def comparison(self, phase: str, store: "Store", done: Done) -> tuple[int, int]:
        clusters = {job.opening["group"] or job.opening["task"] for job in self._sources}
        return len(clusters), sum(_phase(arm) == phase for arm in self._arms.values())

    def check(self, events: Sequence[Json], spec: Spec) -> None:
        sandbox.require(self._settings.sandbox)
        label = spec.get("mechanism") or spec.get("arm")
        reviewing = [name for name, arm in self._arms.items() if not arm.frozen]
        if label not in reviewing and ("mechanism" in spec or label in self._arms):
            raise InputError(f"{label!r} is no arm that reviews. Use: {', '.join(reviewing)}.")
        last = events[-1]
        if "steer" in spec and ("call_id" in last or "workflow" in last):
            raise InputError("a running block cannot be steered. Name a whole step: BRANCH@STEP.")

    def run(self, job: Job, session: Session) -> None:
        sandbox.require(self._settings.sandbox)
        # Arms of one source and draw share their answers to equal requests, so KEEP repeats it.
        session.stream = job.spec.get("stream", session.stream)
        prefix: list[Json] = []
        if job.opening.get("kind") != "run":
            prefix = session.store.log(job.opening.get("from", session.branch))
        task = (prefix[0] if prefix else job.opening)["task"]
        arm = self._arms.get(job.spec.get("arm") or job.spec.get("mechanism", ""))
        if arm and arm.frozen:
            prefix += recording(session.store.events(job.spec["frozen"]), arm)
        steer = job.spec.get("steer")
        in_words = job.opening.get("meta", {}).get("schema") is False
        reviewer = self._reviewer
        if in_words and isinstance(reviewer, ModelReviewer):
            reviewer = reviewer.in_words()
        roles = (self._planner, reviewer)
        episode = Episode(self._environment, *roles, self._settings, session, task, self._noise)
        episode.run(prefix, arm, steer)

    def _keep_to_words(self, jobs: list[Job], store: "Store", done: Done) -> None:
        """Release 0.1 sent no schema. A study that it began must not change its protocol midway."""
        asking = [job for job in jobs if job.opening["meta"].get("schema")]
        begun = next((done[job.name]["branch"] for job in asking if job.name in done), None)
        if not begun or next(iter(store.events(begun))).get("meta", {}).get("schema"):
            return
        for job in asking:
            job.opening["meta"]["schema"] = False
        warn(
            "this study's reviews were asked for in words, and stay so. For constrained reviews, "
            "give the study a new name"
        )

    def _environment(self) -> Environment:
        environment: Environment = self._build_environment()
        if isinstance(environment, ServedWorkspace) and self._settings.sandbox == "unsafe-none":
            environment.sandbox = "unsafe-none"
        return environment

    @cached_property
    def _sources(self) -> list[Job]:
        with listing(self._config) as environment:
            known = list(environment.tasks())
            tasks = known if self._settings.tasks is None else self._settings.tasks
            if unknown := [task for task in tasks if task not in known]:
                problem = f"there is no task {unknown[0]!r}. Some tasks: {', '.join(known[:8])}."
                raise self._config.error(problem, "workflows", "tasks")
            if not tasks or not all(isinstance(task, str) for task in tasks):
                problem = "there must be at least one task, each named by a string."
                raise self._config.error(problem, "workflows", "tasks")
            groups = groups_of(environment, tasks)
        variants = range(1, self._settings.sources + 1)
        made_with = {"parts": self._parts, "listing": listing_of(self._config, known)}
        return [self._source(t, groups[t], n, made_with) for t in groups for n in variants]

    def _source(self, task: str, group: str | None, variant: int, made_with: Json) -> Job:
        name = f"{self._config.name}/{escaped(task)}" + f"/v{variant}" * (variant > 1)
        opening = {
            "kind": "run",
            "task": task,
            "benchmark": self._settings.benchmark or self._config.label("environment"),
            "agent": self._settings.agent or self._agent,
            "group": group,
            "variant": f"v{variant}",
            "meta": self._setup("planner", self._planner) | made_with,
        }
        tokens = _TOKENS_A_REQUEST * _TURNS_A_RUN * isinstance(self._planner, ModelPlanner)
        return Job(name, opening, {"stream": f"{name}#0"}, tokens)

    @property
    def _agent(self) -> str:
        if not isinstance(self._planner, ModelPlanner):
            return "scripted"
        return self._config.label(f"models.{self._planner.model}")

    def _forks(self, source: Job, phase: str, store: "Store", done: Done) -> Iterator[Job]:
        calls = [e for e in store.log(done[source.name]["branch"]) if e["kind"] == "call"]
        for label, arm in self._arms.items():
            if _phase(arm) != phase:
                continue
            policy = arm.model_dump(exclude={"at"}, exclude_defaults=True)
            reviewer = self._reviewer if _asks_reviewer(arm) else None
            meta = {"policy": policy} | self._setup("reviewer", reviewer, policy=policy)
            meta |= {"parts": self._reviewing} if reviewer else {}
            if isinstance(reviewer, ModelReviewer) and reviewer.sends_schema:
                meta["schema"] = True
            for number in _fork_points(arm, len(calls)):
                for draw in range(self._settings.draws):
                    point = f"{source.name}/c{number}"
                    suffix = f"/{draw}" * (draw > 0)
                    name = f"{point}/{label}{suffix}"
                    spec: Spec = {"arm": label, "stream": f"{source.name}#{draw}"}
                    if arm.frozen and name not in done:
                        witness = done.get(f"{point}/{arm.frozen}{suffix}")
                        if not witness or not recording(store.events(witness["branch"]), arm):
                            continue
                        spec["frozen"] = witness["branch"]
                    opening: Json = {"kind": "continuation", "from": calls[number - 1]["id"]}
                    opening |= {"arm": label, "draw": draw, "meta": meta}
                    yield Job(name, opening, spec, self._tokens(arm, len(calls) - number + 1))

    def _setup(self, role: str, player: object, **more: object) -> Json:
        tables = [role, f"models.{getattr(player, 'model', '')}"] if player else []
        budgets = [self._settings.calls, self._settings.turns]
        return {"setup": setup_digest(self._config, *tables, budgets=budgets, **more)}

    def _guessed_cells(self, phase: str) -> list[tuple[Arm, int]]:
        """The arms that would start from one source, each with the calls that are left."""
        return [
            (arm, _CALLS_A_RUN - number + 1)
            for arm in self._arms.values()
            if _phase(arm) == phase
            for number in _fork_points(arm, _CALLS_A_RUN)
        ]

    def _tokens(self, arm: Arm, calls_left: int) -> int:
        plans = arm.scope != "KEEP" and arm.schedule != "candidate-only"
        requests = _reviews(arm, calls_left) * isinstance(self._reviewer, ModelReviewer)
        return _TOKENS_A_REQUEST * (requests + plans * isinstance(self._planner, ModelPlanner))


def _phase(arm: Arm) -> str:
    return "frozen" if arm.frozen else "reviews"


def _asks_reviewer(arm: Arm) -> bool:
    return arm.scope != "KEEP" and (not arm.frozen or arm.schedule == "sustained")


def _reviews(arm: Arm, calls_left: int) -> int:
    return (1 if arm.schedule == "local" else calls_left) * _asks_reviewer(arm)


def _fork_points(arm: Arm, calls: int) -> Sequence[int]:
    """The numbers of the source's calls at which the arm starts."""
    if isinstance(arm.at, list):
        return [number for number in arm.at if number <= calls]
    return range(1, calls + 1) if arm.at == "every" else [calls // 2 + 1] * bool(calls)
