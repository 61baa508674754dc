"""What a value function sees of each step. Outcomes are never among it."""

from collections.abc import Sequence

import numpy as np

from tracestore.vos.arrays import Floats, Ints, first_rows, midranks, step_numbers
from tracestore.vos.study import Mode

STATISTICS = ("value", "change", "rank", "z", "mean", "sd", "min", "max")
_POSITION = {"offline": ("step", "length", "progress"), "online": ("step",)}


def feature_names(signals: Sequence[str], mode: Mode) -> list[str]:
    names = [f"{signal}_{statistic}" for signal in signals for statistic in STATISTICS]
    return [f"f_{name}" for name in (*names, *_POSITION[mode])]


def features(values: Floats, lengths: Ints, mode: Mode, fallback: Floats) -> Floats:
    """A row per step of runs that lie one after another in `values`.

    `fallback` has each signal's training mean, for when a run has nothing of its own to go by.
    Where that is NaN too, so are the signal's features.
    """
    lengths = lengths[lengths > 0]
    if not len(lengths):
        return np.empty((0, values.shape[1] * len(STATISTICS) + len(_POSITION[mode])))
    return (_offline if mode == "offline" else _online)(values, lengths, fallback)


def imputed(values: Floats, lengths: Ints, mode: Mode, fallback: Floats) -> Floats:
    """The signals alone, with their gaps filled as in `features`."""
    if not np.isnan(values).any():
        return values
    columns = np.arange(values.shape[1]) * len(STATISTICS)
    return features(values, lengths, mode, fallback)[:, columns]


class Running:
    """Online features of some runs in lockstep. Training and live loops both go through `push`,
    which is never given a later step, so the future cannot leak."""

    def __init__(self, runs: int, fallback: Floats) -> None:
        self.step = 0
        self._fallback = fallback
        self._history = np.empty((16, runs, len(fallback)))
        self._sums = np.zeros((5, runs, len(fallback)))
        self._marks = np.full((3, runs, len(fallback)), np.nan)

    def push(self, values: Floats) -> Floats:
        """The next step's features. Runs that have ended drop off the end of `values`."""
        runs = len(values)
        seen, seen_mean, count, mean, squares = self._sums[:, :runs]
        last, low, high = self._marks[:, :runs]

        observed = ~np.isnan(values)
        value = np.where(observed, values, np.where(seen > 0, seen_mean, self._fallback))
        seen += observed
        seen_mean += np.where(observed, value - seen_mean, 0.0) / np.maximum(seen, 1)

        # Welford's update, which keeps the deviation of a constant signal exactly zero.
        known = ~np.isnan(value)
        count += known
        total = np.where(known, count, np.nan)
        distance = np.where(known, value - mean, 0.0)
        mean += distance / np.maximum(count, 1)
        squares += np.where(known, distance * (value - mean), 0.0)
        sd = np.sqrt(squares / total)

        history = self._remember(value)
        rank = ((history < value).sum(axis=0) + (history == value).sum(axis=0) / 2) / total
        change = value - np.where(np.isnan(last), value, last)
        last[:], low[:], high[:] = value, np.fmin(low, value), np.fmax(high, value)
        statistics = [value, change, rank, _z(value - mean, sd), mean + 0 * total, sd, low, high]
        return _join(statistics, [np.full(runs, float(self.step))])

    def _remember(self, value: Floats) -> Floats:
        if self.step == len(self._history):
            self._history = np.concatenate([self._history[:, : len(value)]] * 2)
        self._history[self.step, : len(value)] = value
        self.step += 1
        return self._history[: self.step, : len(value)]


def _online(values: Floats, lengths: Ints, fallback: Floats) -> Floats:
    longest_first = np.argsort(-lengths, kind="stable")
    starts, lengths = first_rows(lengths)[longest_first], lengths[longest_first]
    running = Running(len(lengths), fallback)
    result = np.empty((len(values), len(fallback) * len(STATISTICS) + 1))
    for done in range(lengths[0]):
        rows = starts[lengths > done] + done
        result[rows] = running.push(values[rows])
    return result


def _offline(values: Floats, lengths: Ints, fallback: Floats) -> Floats:
    starts, run = first_rows(lengths), np.repeat(np.arange(len(lengths)), lengths)
    step, length = step_numbers(lengths), lengths[run]
    observed = ~np.isnan(values)
    seen = np.add.reduceat(observed.astype(np.intp), starts)
    low = np.where(seen > 0, np.fmin.reduceat(values, starts), fallback)[run]
    high = np.where(seen > 0, np.fmax.reduceat(values, starts), fallback)[run]
    # Summing from the minimum keeps the deviation of a constant signal exactly zero.
    above = np.add.reduceat(np.where(observed, values - low, 0.0), starts)
    mean = low + (above / np.maximum(seen, 1))[run]
    value = np.where(observed, values, mean)
    sd = np.sqrt(np.add.reduceat((value - mean) ** 2, starts)[run] / length[:, None])
    change = value - np.where(step[:, None] == 1, value, np.roll(value, 1, axis=0))
    rank = np.empty_like(value)
    for column, signal in enumerate(value.T):
        rank[:, column] = np.where(np.isnan(signal), np.nan, (midranks(signal, run) - 0.5) / length)
    statistics = [value, change, rank, _z(value - mean, sd), mean, sd, low, high]
    return _join(statistics, [step.astype(float), length.astype(float), step / length])


def _z(deviation: Floats, sd: Floats) -> Floats:
    return np.where(sd == 0, 0.0, deviation / np.where(sd == 0, 1.0, sd))


def _join(statistics: list[Floats], position: list[Floats]) -> Floats:
    by_signal = np.stack(statistics, axis=2)
    return np.column_stack([by_signal.reshape(len(by_signal), -1), *position])
