"""Whole runs of two agents, as the rows that `summary`, `compare --on` and `scan` read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.calibration.scoring import Reading
from tracestore.live.scan.agreement import agreement
from tracestore.query.compare_runs import pair_runs
from tracestore.query.pairs import judge
from tracestore.query.records import Record
from tracestore.query.summary import summarize_runs

K = 2
_UNKNOWN = "benchmark variant arm steps input_tokens output_tokens cost"


@dataclass(frozen=True)
class Attempts:
    """The agents `new` and `old` try the same tasks, each from K to `most` times.

    An agent's chance at a task is `base`, plus one part that both share and one of its own, each
    uniform within `spread`. The tasks of a group share both parts.
    """

    tasks: int = 40
    effect: float = 0.0
    """What `new` adds to the chance."""
    base: float = 0.45
    spread: float = 0.2
    most: int = K
    unscored: float = 0.0
    """The chance of one more attempt at a task, which has no score."""
    tasks_per_group: int = 1
    continuous: bool = False

    def draw(self, random: np.random.Generator) -> list[Record]:
        runs: list[Record] = []
        for task in range(self.tasks):
            group, place = divmod(task, self.tasks_per_group)
            if not place:
                shared, *own = random.uniform(-self.spread, self.spread, 3)
            for agent, chance in ("new", own[0] + self.effect), ("old", own[1]):
                scores = self._scores(self.base + shared + chance, random)
                for number, score in enumerate(scores):
                    run = dict.fromkeys(_UNKNOWN.split()) | {"agent": agent, "side": agent}
                    run |= {"branch": f"{agent}-{task:03}-{number}", "task": f"task-{task:03}"}
                    success = None if score is None else score >= 1
                    runs.append(run | {"group": f"g{group}", "score": score, "success": success})
        return runs

    def _scores(self, mean: float, random: np.random.Generator) -> list[float | None]:
        count = random.integers(K, self.most + 1)
        won = 1.0 * (random.random(count) < mean)
        scores = random.beta(2 * mean, 2 - 2 * mean, count) if self.continuous else won
        return scores.tolist() + [None] * (random.random() < self.unscored)

    def read(self, runs: list[Record]) -> tuple[Record, list[Record]]:
        """The row of `compare new old --on agent`, and those of `summary --by agent -k 2`."""
        (compared,) = judge(pair_runs(runs, "new", "old", "agent"))
        return compared, summarize_runs(runs, ["agent"], K)[0]

    def __call__(self, random: np.random.Generator) -> Iterator[Reading]:
        runs = self.draw(random)
        compared, (new, _) = self.read(runs)
        figures = (compared[name] for name in ("delta", "ci_low", "ci_high", "p_value"))
        yield Reading("compare --on: delta", self.effect, *figures)
        rate = self.base + self.effect
        yield Reading("summary: score", rate, new["score"])
        if self.continuous:
            return
        figures = (new[name] for name in ("success_rate", "ci_low", "ci_high"))
        yield Reading("summary: success_rate", rate, *figures)
        both = rate**2 + 2 * self.spread**2 / 3  # the mean square of the chance
        yield Reading("summary: pass_all_k", both, new["pass_all_k"])
        yield Reading("summary: pass_at_k", 2 * rate - both, new["pass_at_k"])
        # A model that always answers "True" agrees with the outcome as often as runs succeed.
        scored = [run for run in runs if run["agent"] == "new" and run["success"] is not None]
        found = agreement([r | {"supplied": str(r["success"]), "answer": "True"} for r in scored])
        assert found
        yield Reading("scan: agreement", rate, found.rate, found.ci_low, found.ci_high)
