"""Sampled outcome tables: the chances that a plan logged, and the weights that undo them.

A sample is declared by an annotation on each run, labelled `vos_plan`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import starmap
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from tracestore.errors import InputError, warn
from tracestore.query.frame import Column, Frame
from tracestore.query.snapshot import Snapshot
from tracestore.query.views.branches import DRAWS
from tracestore.schema.kinds import CODES
from tracestore.text import and_more, counted

LABEL, REWIND = "vos_plan", "rewind"

_NOTES_ON_RUNS = f"""depth IS NULL AND kind = {CODES["annotation"]} AND body <> 0
    AND branch IN (SELECT branch FROM branch_state WHERE parent IS NULL)
    AND position + 0 <= ? ORDER BY position + 0"""
_RUNS = """SELECT n.name AS run, r.benchmark, r.agent, r.steps FROM the_branches r
    JOIN names n ON n.branch = r.branch
    WHERE r.parent IS NULL AND NOT r.hidden AND r.score IS NOT NULL"""
_MEASURED = f"""SELECT n.name AS run, c.arm, count(DISTINCT c.step) AS cells
    FROM (SELECT b.run, b.arm, b.fork_step AS step FROM {DRAWS} AND b.score IS NOT NULL) c
    JOIN the_branches r ON r.branch = c.run JOIN names n ON n.branch = c.run
    WHERE c.step >= 1 AND c.step < r.steps GROUP BY n.name, c.arm"""


class Sample(BaseModel):
    """One run's cells under one arm, over all the batches so far."""

    probability: list[Annotated[float, Field(ge=0, le=1)]]
    """Of steps 1, 2, ... Any later step has none."""
    chosen: list[Annotated[int, Field(ge=1)]]


class _Declaration(BaseModel):
    batch: int = 1
    arms: dict[str, Sample]


def read_samples(
    run: str, annotations: Iterable[Mapping[str, Any]]
) -> tuple[int, dict[str, Sample]]:
    """The run's last batch, and each arm's latest sample."""
    labels = (annotation.get("labels") for annotation in annotations)
    cure = "Each arm needs `probability`, a list by step, and `chosen`, a list of steps."
    try:
        found = [
            _Declaration.model_validate(label[LABEL])
            for label in labels
            if isinstance(label, dict) and LABEL in label
        ]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, (LABEL, *first["loc"])))
        raise InputError(f"run {run!r} has a bad {place}: {first['msg']}. {cure}") from None
    found.sort(key=lambda declaration: declaration.batch)
    samples = {arm: sample for declaration in found for arm, sample in declaration.arms.items()}
    for arm, sample in samples.items():
        if any(t > len(sample.probability) or not sample.probability[t - 1] for t in sample.chosen):
            raise InputError(f"run {run!r} chose a cell of {arm!r} with no probability. {cure}")
    return (found[-1].batch if found else 0), samples


@dataclass(frozen=True)
class Weights:
    """How many cells of the whole table each measured one stands for."""

    samples: Mapping[tuple[str, str], Sample] = field(default_factory=dict)
    """By run and arm."""

    @classmethod
    def read(cls, snapshot: Snapshot) -> "Weights":
        """An arm that has since been measured in full is no longer a sample."""
        reader, notes = snapshot.reader, defaultdict(list)
        for event in reader.events(reader.select(_NOTES_ON_RUNS, snapshot.position)):
            if isinstance(labels := event.get("labels"), dict) and LABEL in labels:
                notes[event["branch"]].append(event)
        if not notes:
            return cls()
        runs = snapshot.records(_RUNS)
        measured = {(row["run"], row["arm"]): row["cells"] for row in snapshot.records(_MEASURED)}
        plans = {run["run"]: read_samples(run["run"], notes[run["run"]])[1] for run in runs}
        arms = {arm for plan in plans.values() for arm in plan}
        partial = {
            (run["benchmark"], run["agent"], arm)
            for run in runs
            for arm in arms
            if measured.get((run["run"], arm), 0) < run["steps"] - 1
        }
        return cls(
            {
                (run["run"], arm): sample
                for run in runs
                for arm, sample in plans[run["run"]].items()
                if (run["benchmark"], run["agent"], arm) in partial
            }
        )

    def of(self, run: str, step: int | None, arm: str) -> float:
        """One over the cell's chance, or 0 if it was run outside the plan."""
        sample = self.samples.get((run, arm))
        if sample is None or step is None or not 1 <= step <= len(sample.probability):
            return 1.0
        return 1 / sample.probability[step - 1] if step in sample.chosen else 0.0

    def of_each(self, cells: Frame) -> Column:
        if not self.samples:
            return np.ones(len(cells))
        return np.array(list(starmap(self.of, cells.values("run", "step", "arm"))), float)

    def weigh(self, cells: Frame) -> Column:
        """Like `of_each`, but it warns of what weights cannot undo."""
        weights = self.of_each(cells)
        if not self.samples:
            return weights
        if stray := set(cells.take(weights == 0).values("run", "step", "arm")):
            warn(
                f"left out {counted(len(stray), 'cell')} that ran outside the plan, with an "
                "unknown chance. The next `tracestore vos plan` takes such cells in."
            )
        seen = set(cells.values("run", "arm")) & self.samples.keys()
        if blind := sorted({arm for run, arm in seen if 0 in self.samples[run, arm].probability}):
            warn(
                f"the plan gave some cells of {and_more(blind, 3)} no chance of being run, so "
                "these means describe only the others, and not the whole table."
            )
        return weights


def retries(cells: Frame) -> Column:
    """A rewind at step 0 is a plain retry. It is no control unless another arm starts there."""
    steered, at_start = ~cells.has("arm", REWIND), cells["step"] == 0
    found: Column = at_start & (steered.any() and not (steered & at_start).any())
    return found
