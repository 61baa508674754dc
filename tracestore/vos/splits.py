"""Seeded partitions that keep each task whole, and balance the tasks in which a run failed."""

import numpy as np

from tracestore.vos.arrays import Bools, Ints
from tracestore.vos.study import Study

SPLITS, FOLDS = 10, 5


def parts(study: Study, count: int, seed: int) -> Ints:
    """Each run's part. Shuffled tasks are dealt out in turn, one stratum after the other."""
    tasks, task = np.unique(study.runs.task, return_inverse=True)
    failed = np.bincount(task, ~study.runs.success, len(tasks)) > 0
    # RandomState's stream is frozen, so a seed names the same split under every NumPy.
    shuffled = np.random.RandomState(seed).permutation(len(tasks))
    dealt = np.empty(len(tasks), dtype=np.intp)
    dealt[shuffled[np.argsort(failed[shuffled], kind="stable")]] = np.arange(len(tasks)) % count
    return dealt[task]


def held_out_half(study: Study, seed: int) -> Bools:
    """The test runs of one split."""
    half: Bools = parts(study, 2, seed) == 1
    return half


def one_success_per_task(study: Study, seed: int) -> Ints:
    """Runs of one task are not independent, so only one of them may calibrate."""
    shuffled = np.random.RandomState(seed).permutation(np.flatnonzero(study.runs.success))
    chosen: Ints = shuffled[np.unique(study.runs.task[shuffled], return_index=True)[1]]
    return chosen
