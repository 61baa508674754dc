"""Names the branches of a steering study, and makes each of them."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tracestore.errors import InputError
from tracestore.live.config import Config
from tracestore.live.guesses import linked_runs
from tracestore.live.jobs import Done, Job, Spec, check_unchanged, escaped, progress_of
from tracestore.live.protocols import ContextOverflowError, State
from tracestore.live.session import Session
from tracestore.live.steering.arms import Arm
from tracestore.live.steering.config import UNSTEERED, Design
from tracestore.live.steering.estimates import STEPS, Estimates
from tracestore.live.steering.mechanisms import situation
from tracestore.live.steering.practice import read_notes
from tracestore.live.steering.subject import Subject
from tracestore.schema.kinds import Json
from tracestore.vos.study import REWIND

if TYPE_CHECKING:
    from tracestore.live.store import Store

_PROTOCOL = "agent, model, mechanism, monitor or max_steps"


class SteeringStudy:
    """Practice runs for the memory, reference runs, their continuations, and monitored runs."""

    def __init__(self, config: Config, subject: Subject) -> None:
        self._config, self._subject, self._design = config, subject, Design(config, subject)
        self._learning, self._learned = threading.Lock(), False

    @property
    def phases(self) -> list[str]:
        design = self._design
        wanted = {
            "practice": design.learners,
            "runs": design.attempts,
            "continuations": design.continuations.arms,
            "policies": design.policies or design.untrained,
        }
        return [phase for phase, present in wanted.items() if present]

    def jobs(self, phase: str, store: "Store", done: Done) -> Iterable[Job]:
        design, guess = self._design, self._estimates(store, done)
        if phase == "practice":
            jobs = [self._practice(task, guess.run().total()) for task in design.practice]
        elif phase == "continuations":
            jobs = list(self._cells(store, done, guess))
        else:
            arms = [UNSTEERED] if phase == "runs" else list(design.policies)
            tokens = (guess.run() if phase == "runs" else guess.steered_run()).total()
            jobs = [
                self._run(arm, task, draw, tokens)
                for arm in arms
                for task, draw in design.attempts
                if self._taught(done, design.policies[arm].mechanisms if arm != UNSTEERED else ())
            ]
        check_unchanged(self._config, store, jobs, done, _PROTOCOL)
        return jobs

    def forecast(self, phase: str, store: "Store", done: Done) -> tuple[int, int]:
        design, guess = self._design, self._estimates(store, done)
        if phase == "policies":
            late = sum(not self._taught(done, p.mechanisms) for p in design.policies.values())
            runs = (late + len(design.untrained)) * len(design.attempts)
            return runs, runs * guess.steered_run().total()
        if phase != "continuations":
            return 0, 0
        is_sample = design.continuations.cells == "plan"
        cells = [
            (design.continuations.draws_of(arm), tokens.total())
            for arm, row, tokens in self._whole_table(store, done, guess)
            if is_sample or row is None or not self._taught(done, [arm])
        ]
        share = min(1, self._unplanned(store, done) / len(cells)) if is_sample and cells else 1
        draws, total = sum(n for n, _ in cells), sum(n * tokens for n, tokens in cells)
        return round(share * draws), round(share * total)

    def shares(self, phase: str, store: "Store", done: Done) -> dict[str, float]:
        guess = self._estimates(store, done)
        spent = guess.steered_run() if phase == "policies" else guess.run()
        if phase == "continuations":
            spent.clear()
            for arm, _, tokens in self._whole_table(store, done, guess):
                for _ in range(self._design.continuations.draws_of(arm)):
                    spent.update(tokens)
        return {model: n / spent.total() for model, n in spent.items() if n and model != STEPS}

    def comparison(self, phase: str, store: "Store", done: Done) -> tuple[int, int]:
        design, rows = self._design, self._subject.stored(store)
        if rows is None:
            rows = [self._subject.opening(task) for task, _ in design.attempts]
        clusters = len({row.get("group") or row["task"] for row in rows})
        if phase == "continuations" and design.continuations.cells == "all":
            return clusters, len(design.continuations.swept)
        return clusters, len([*design.policies, *design.untrained]) * (phase == "policies")

    def run(self, job: Job, session: Session) -> None:
        design, arm = self._design, job.opening.get("arm")
        if job.opening.get("kind") != "run":
            self._continue(job, session)
        elif arm in design.policies:
            self._teach(session.store, design.policies[arm].mechanisms)
            twin = self._name(UNSTEERED, job.opening["task"], job.opening["draw"])
            self._subject.steer(session, design.policies[arm], twin)
        elif job.spec.get("practice"):
            self._subject.record(session, "none", partial(self._distil, session))
        else:
            self._subject.record(session, design.runs.signals)

    def check(self, events: Sequence[Json], spec: Spec) -> None:
        """Refuses a continuation that could not take a step."""
        self._mechanism(spec)
        self._subject.check(events, spec)

    def _mechanism(self, spec: Spec) -> Arm | None:
        if (text := spec.get("steer")) is not None:
            if not text.strip():
                raise InputError("the steering message is empty. Leave it out for a bare rewind.")
            return Arm.saying(str(text)).delivering(spec.get("deliver"))
        arm = spec.get("mechanism") or spec.get("arm")
        # The arm of a fork is any label, and steers only if it happens to name a mechanism.
        if spec.get("mechanism") or self._design.has_mechanism(arm):
            return self._design.mechanism(str(arm)).delivering(spec.get("deliver"))
        return None

    def _continue(self, job: Job, session: Session) -> None:
        mechanism = self._mechanism(job.spec)
        self._teach(session.store, [job.spec.get("mechanism") or job.spec.get("arm") or ""])
        self._subject.go_on(session, job.opening.get("from", session.branch), mechanism)

    def _name(self, arm: str, task: str, draw: int) -> str:
        return self._design.branch(task if arm == UNSTEERED else f"{arm}/{task}", draw)

    def _run(self, arm: str, task: str, draw: int, tokens: int) -> Job:
        opening: Json = self._subject.opening(task) | {"arm": arm, "draw": draw}
        opening["meta"] |= self._design.policy_meta(arm)
        return Job(self._name(arm, task, draw), opening, tokens=tokens)

    def _practice(self, task: str, tokens: int) -> Job:
        opening = self._subject.opening(task)
        opening["benchmark"] += "-practice"
        return Job(self._design.branch(f"practice/{task}", 0), opening, {"practice": True}, tokens)

    def _steps(self, length: int, arm: str) -> list[int]:
        first = 0 if arm == REWIND and self._design.continuations.adds_baselines else 1
        chosen = self._design.continuations.steps
        return list(range(first, length)) if chosen is None else [t for t in chosen if t < length]

    def _cells(self, store: "Store", done: Done, guess: Estimates) -> Iterator[Job]:
        design, planned = self._design, None
        references = {name: row for name, row in self._references(store, done).items() if row}
        if design.continuations.cells == "plan":
            rows = store.vos_planned().to_pylist() if done else []
            planned = {(row["run"], row["step"], row["arm"]) for row in rows}
            runs = {row["branch"] for row in references.values()}
            design.check_plan({arm for run, _, arm in planned if run in runs})
        arms = [arm for arm in design.continuations.swept if self._taught(done, [arm])]
        for name, reference in references.items():
            run = reference["branch"]
            cells = [(step, arm) for arm in arms for step in self._steps(reference["steps"], arm)]
            for step, arm in sorted(cells, key=lambda cell: cell[0]):
                if planned is None or (run, step, arm) in planned:
                    tokens = guess.cell(step, design.mechanism(arm), reference["steps"]).total()
                    for draw in range(design.continuations.draws_of(arm)):
                        opening: Json = {"kind": "continuation", "from": f"{run}@{step}"}
                        opening |= {"arm": arm, "draw": draw, "meta": design.arm_meta(arm)}
                        cell = f"{name}/step{step}/{escaped(arm)}/{draw}"
                        yield Job(cell, opening, {"mechanism": arm}, tokens)

    def _whole_table(
        self, store: "Store", done: Done, guess: Estimates
    ) -> Iterator[tuple[str, Json | None, Counter[str]]]:
        """For each cell that there is or will be: its arm, its run's row, and a draw's tokens."""
        rows = self._references(store, done).values()
        for arm in self._design.continuations.swept:
            for row in rows:
                length = row["steps"] if row else None
                for step in self._steps(guess.steps if length is None else length, arm):
                    yield arm, row, guess.cell(step, self._design.mechanism(arm), length)

    def _unplanned(self, store: "Store", done: Done) -> int:
        """How many cells of the sample that `[estimate]` announces have not been chosen yet."""
        runs = {row["branch"] for row in self._references(store, done).values() if row}
        rows = store.vos_planned().to_pylist() if runs else []
        chosen = {(row["run"], row["step"], row["arm"]) for row in rows}
        chosen |= {(row["parent"], row["fork_step"], row["arm"]) for row in done.values()}
        planned = sum(run in runs and arm is not None for run, _, arm in chosen)
        return max(0, self._design.guesses.cells - planned)

    def _references(self, store: "Store", done: Done) -> dict[str, Json | None]:
        """By the start of its cells' names: each reference run's row, or None until it is done."""
        if (stored := self._subject.stored(store)) is not None:
            return {self._design.branch(row["branch"], 0): row for row in stored}
        names = (self._name(UNSTEERED, *each) for each in self._design.attempts)
        return {name: done.get(name) for name in names}

    def _estimates(self, store: "Store", done: Done) -> Estimates:
        rows = [row for row in self._references(store, done).values() if row]
        linked = linked_runs(store, (row["branch"] for row in rows))
        return Estimates.of(rows, linked, self._design.runs, self._design.guesses)

    def _taught(self, done: Done, arms: Iterable[str]) -> bool:
        """A memory waits for all its practice runs, so that every draw sees the same notes."""
        practice = (self._practice(task, 0).name for task in self._design.practice)
        return not self._design.learners.keys() & set(arms) or all(n in done for n in practice)

    def _distil(self, session: Session, state: State) -> None:
        for arm, learner in self._design.learners.items():
            try:
                lesson = learner.distil(state)
            except ContextOverflowError:
                continue
            labels = {"memory": arm, "lesson": lesson, "situation": situation(state)}
            target = f"{session.branch}@{state.step}"
            session.record("annotation", target=target, labels=labels, usage=session.bill())

    def _teach(self, store: "Store", arms: Iterable[str]) -> None:
        learners = self._design.learners
        with self._learning:
            if self._learned or not learners.keys() & set(arms):
                return
            done = progress_of(store)[0]
            names = (self._practice(task, 0).name for task in self._design.practice)
            runs = [done[name] for name in names if name in done]
            for arm, learner in learners.items():
                learner.learn(read_notes(store, runs, arm))
            self._learned = True
