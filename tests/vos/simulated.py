"""A synthetic steering study, as arrays and as events.

Two runs in five fail, at a turning step. `mean_entropy` tells which runs, `p_true` tells where,
and `mean_nll` is noise. Steering near the turning step may rescue a run, and may break a good one.
"""

import numpy as np

from tracestore.vos.arrays import step_numbers
from tracestore.vos.study import Cells, Runs, Steps, Study

ARMS = {"critic": (0.6, 0.25), "memory": (0.8, 0.25), "rewind": (0.1, 0.08)}
SIGNALS = ("mean_entropy", "mean_nll", "p_true")


def simulate(runs=120, seed=0, arms=ARMS, runs_per_task=1, null=False):
    random = np.random.RandomState(seed)
    length = random.randint(6, 19, runs)
    failed = random.random_sample(runs) < 0.4
    run, step = np.repeat(np.arange(runs), length), step_numbers(length)
    distance = np.abs(step - random.randint(2, length)[run])
    tells = failed[run] & (not null)
    values = np.column_stack(
        [
            random.normal(0, 0.7, runs)[run] + 0.9 * tells + random.normal(0, 0.7, len(run)),
            random.lognormal(0.3, 0.3, len(run)),
            2.2 * tells * np.exp(-distance) + random.normal(0, 0.7, len(run)),
        ]
    )
    recovers, breaks = np.array([arms[arm] for arm in sorted(arms)]).T
    rescue = 0.02 + recovers * np.exp(-distance / 1.2)[:, None]
    chance = np.where(
        failed[run, None], *((0.3, 0.8 + 0 * rescue) if null else (rescue, 1 - breaks))
    )
    solved = (random.random_sample(chance.shape) < chance).astype(float)
    solved[step == length[run]] = np.nan
    return assemble(length, 1.0 - failed, values, solved, sorted(arms), SIGNALS, runs_per_task)


def assemble(length, score, values, scores, arms, signals=SIGNALS, runs_per_task=1):
    """A study from each step's signals and each cell's score. Every step costs 100 tokens."""
    length, score = np.array(length), np.array(score, dtype=float)
    values, scores = np.array(values, dtype=float), np.array(scores, dtype=float)
    run, known = np.repeat(np.arange(len(length)), length), 0 * scores + 1
    remaining = 100.0 * (length[run] - step_numbers(length))
    names = np.array([f"run-{i:04}" for i in range(len(length))], dtype=object)
    tasks = np.array([f"task-{i // runs_per_task:04}" for i in range(len(length))], dtype=object)
    return Study(
        "synthetic",
        "synthetic",
        tuple(signals),
        tuple(arms),
        Runs(names, tasks, score, score >= 1, length),
        Steps(
            values, np.full(len(run), 2.0), np.full(len(run), np.nan), remaining, values * np.nan
        ),
        Cells(
            delta=scores - score[run, None],
            draws=known,
            solved=known * (scores >= 1),
            tokens=known * (remaining[:, None] + 30),
            probability=np.full(scores.shape, np.nan),
            chosen=np.ones(scores.shape, dtype=bool),
        ),
    )


def events(study):
    """The log that reads back as this study."""

    def step(branch, signals=None):
        usage = {"input_tokens": 90, "output_tokens": 10}
        action = {"branch": branch, "kind": "action", "content": "go", "usage": usage}
        observation = {"branch": branch, "kind": "observation", "content": "ok"}
        return [action | ({"signals": signals} if signals else {}), observation]

    log = []
    for index, name in enumerate(study.runs.name):
        rows, score = np.flatnonzero(study.run == index), float(study.runs.score[index])
        origin = {"benchmark": study.benchmark, "agent": study.agent}
        log.append({"branch": name, "kind": "run", "task": study.runs.task[index], **origin})
        for values in study.steps.values[rows].tolist():
            log += step(name, {n: v for n, v in zip(study.signals, values, strict=True) if v == v})
        log.append({"branch": name, "kind": "outcome", "score": score})
        for t, column in np.argwhere(np.isfinite(study.cells.delta[rows])).tolist():
            arm = study.arms[column]
            branch, usage = f"{name}/{t + 1}-{arm}", {"input_tokens": 25, "output_tokens": 5}
            rest = {"input_tokens": 100 * (len(rows) - t - 1), "output_tokens": 0}
            result = score + float(study.cells.delta[rows[t], column])
            log += [
                {"branch": branch, "kind": "continuation", "from": f"{name}@{t + 1}", "arm": arm},
                {"branch": branch, "kind": "steering", "content": "think", "usage": usage},
                {"branch": branch, "kind": "action", "content": "done", "usage": rest},
                {"branch": branch, "kind": "outcome", "score": result},
            ]
    return log
