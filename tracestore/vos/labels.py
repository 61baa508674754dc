"""What a value function may be taught: the change in score, or the labels it is compared with."""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from tracestore.vos.arrays import Floats, rescaled
from tracestore.vos.features import features
from tracestore.vos.study import REWIND, InsufficientDataError, Study

Label = Callable[[Study, str], tuple[Floats, Floats]]
"""Each row's target and weight for an arm. A row without a target weighs nothing."""

_PENALTIES = (10.0, 30.0, 100.0, 300.0, 1000.0, 10_000.0)


def delta(study: Study, arm: str) -> tuple[Floats, Floats]:
    return study.cells.delta[:, study.column(arm)], study.weights(arm)


def filled(study: Study, arm: str) -> tuple[Floats, Floats]:
    """The delta, with each unmeasured cell filled in by a regression that has hindsight.

    Much of a delta follows from the reference's own outcome, which is known for every run. The
    outcome enters only these targets, and never a monitor's features.
    """
    change, weight = delta(study, arm)
    reference, target = study.runs.score[study.run], np.where(weight > 0, change, np.nan)
    means = np.nanmean(study.steps.values, axis=0)
    rows = features(study.steps.values, study.runs.length, "offline", means)
    rows = StandardScaler().fit_transform(np.column_stack([rows, reference]))
    for side in (study.runs.success[study.run], ~study.runs.success[study.run]):
        known, gaps = side & (weight > 0), side & (weight == 0) & study.eligible()
        if known.sum() > 1 and gaps.any():
            guess = RidgeCV(_PENALTIES).fit(rows[known], change[known]).predict(rows[gaps])
            target[gaps] = guess.clip(-reference[gaps], 1 - reference[gaps])
    return _of_steps(study, target)


def failure(study: Study, arm: str) -> tuple[Floats, Floats]:
    return _of_steps(study, np.where(study.runs.success[study.run], 0.0, 1.0))


def helped(study: Study, arm: str) -> tuple[Floats, Floats]:
    change, weight = delta(study, arm)
    return (change > 0).astype(np.float64), weight


def wrong(study: Study, arm: str) -> tuple[Floats, Floats]:
    target, weight = _of_steps(study, study.steps.wrong)
    if not weight.any():
        raise InsufficientDataError("it needs steps annotated with the label `correct`.")
    return target, weight


def continuing(study: Study, arm: str) -> tuple[Floats, Floats]:
    """What is lost by going on unsteered: 1 less the mean score of the rewinds."""
    change, weight = delta(study, REWIND)
    return 1 - (study.runs.score[study.run] + change), weight


ALTERNATIVES: dict[str, Label] = {
    "failure": failure,
    "help": helped,
    "wrong": wrong,
    "continuing": continuing,
}


def _of_steps(study: Study, target: Floats) -> tuple[Floats, Floats]:
    known = study.eligible() & np.isfinite(target)
    rows = np.bincount(study.run, known, len(study))[study.run]
    return target, rescaled(known / np.maximum(rows, 1))
