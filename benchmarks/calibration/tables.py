"""Outcome tables as the rows that `compare` and `sot --summary` read from a store."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from benchmarks.calibration.scoring import Reading
from tracestore.query.compare import compare_arms
from tracestore.query.effects import MEANS, cells_of, summarize
from tracestore.query.frame import Frame
from tracestore.query.records import Record
from tracestore.query.samples import REWIND, Sample, Weights

_LABELS = "branch run arm fork_event benchmark agent task variant cluster"


@dataclass(frozen=True)
class Table:
    runs: list[Record]
    branches: list[Record]
    cells: list[Record]
    weights: Weights


@dataclass(frozen=True)
class Tables:
    """A task has one run of 3 to 7 steps, which fails half of the time.

    A rewind then scores `base` on average, and 1 - `base` if the run succeeded. Each task moves
    both arms by up to a third of `base`, and leans to one of them by up to `lean`.
    """

    tasks: int = 40
    effect: tuple[float, float] = (0.0, 0.0)
    """What each other arm adds to the rewind's score, on a failed run and on a successful one."""
    base: float = 0.3
    lean: float = 0.3
    arms: tuple[str, ...] = ("critic",)
    rewind_draws: int = 1
    errored: float = 0.0
    chance: tuple[float, float] | None = None
    """Of a cell being sampled, on a failed run and on a successful one."""
    continuous: bool = False

    def draw(self, random: np.random.Generator) -> Table:
        table, samples = Table([], [], [], Weights()), {}
        for number in range(self.tasks):
            won, length = int(random.random() < 0.5), int(random.integers(3, 8))
            run = {"run": f"run-{number:03}", "task": f"task-{number:03}", "steps": length}
            run |= dict.fromkeys(["benchmark", "agent", "group", "variant", "output_tokens"])
            run |= {"reference_score": float(won), "reference_success": bool(won)}
            run |= {"cluster": run["task"], "predicted_delta": None}
            table.runs.append(run)
            usual = abs(won - self.base) + random.uniform(-1, 1) * self.base / 3
            for arm in (*self.arms, REWIND):
                mean = usual + random.uniform(-1, 1) * self.lean / 2
                mean += self.effect[won] * (arm != REWIND)
                steps = list(range(1, length))
                if self.chance:
                    steps = [step for step in steps if random.random() < self.chance[won]]
                    chances = [self.chance[won]] * (length - 1)
                    samples[run["run"], arm] = Sample(probability=chances, chosen=steps)
                for step in steps:
                    self._fill(table, run | {"step": step, "arm": arm}, mean, random)
        return Table(table.runs, table.branches, table.cells, Weights(samples))

    def _fill(self, table: Table, cell: Record, mean: float, random: np.random.Generator) -> None:
        assert 0 < mean < 1
        fork, scores = f"{cell['run']}@{cell['step']}", []
        for draw in range(self.rewind_draws if cell["arm"] == REWIND else 1):
            score = None
            if random.random() >= self.errored:
                won = float(random.random() < mean)
                score = random.beta(2 * mean, 2 - 2 * mean) if self.continuous else won
                scores.append(score)
            name = f"{cell['run']}/{cell['step']}/{cell['arm']}/{draw}"
            own = {"branch": name, "parent": cell["run"], "fork_event": fork, "draw": draw}
            table.branches.append(cell | own | {"score": score})
        if scores:
            rate, delta = fmean(s >= 1 for s in scores), fmean(scores) - cell["reference_score"]
            table.cells.append(cell | {"success_rate": rate, "delta": delta})

    def read(self, table: Table) -> tuple[Record, list[Record]]:
        """The row of `compare ARM rewind` for the first arm, and those of `sot --summary`."""
        both = [row for row in table.branches if row["arm"] in (self.arms[0], REWIND)]
        draws = Frame.of(both, _LABELS, "step score output_tokens predicted_delta")
        draws = draws.with_columns(
            step=draws["step"].astype(int), is_direct=np.ones(len(both), bool)
        )
        (compared,) = compare_arms(draws, self.arms[0], table.weights)
        cells = cells_of(table.cells)
        return compared, summarize(cells, cells, table.weights)

    def __call__(self, random: np.random.Generator) -> Iterator[Reading]:
        compared, summary = self.read(self.draw(random))
        (failed, won), whole = self.effect, fmean(self.effect)
        figures = (compared[name] for name in ("delta", "ci_low", "ci_high", "p_value"))
        yield Reading("compare: delta", whole, *figures)
        truths = self.base + failed, failed, self.base - won, -won, whole, whole
        for name, truth in zip(MEANS, truths, strict=True):
            if not self.continuous or name.endswith("delta"):
                figures = (summary[0][name + end] for end in ("", "_low", "_high"))
                adjusted = [row["p_adjusted"] for row in summary if row["p_adjusted"] is not None]
                p_value = min(adjusted, default=None) if name == "net_delta" else None
                yield Reading(f"sot --summary: {name}", truth, *figures, p_value)
