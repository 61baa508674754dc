"""Trained monitors, and how one decides on a whole run or step by step."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import cast

import numpy as np

from tracestore.errors import InputError
from tracestore.text import and_more
from tracestore.vos import monitor_file
from tracestore.vos.arrays import Bools, Floats, as_matrix, ever_observed
from tracestore.vos.features import Running
from tracestore.vos.models import ValueFunction
from tracestore.vos.signals import estimator, fidelity
from tracestore.vos.study import FIRST_STEP, InsufficientDataError, Mode, title
from tracestore.vos.trigger import Trigger

StepSignals = Mapping[str, float | None]


@dataclass(frozen=True)
class Decision:
    """Whether to steer after `step`, with which arm, and the change in score to expect.

    When `steer` is false, the rest describes the nearest miss, or is None if there was none.
    """

    steer: bool
    step: int | None = None
    arm: str | None = None
    value: float | None = None
    values: Mapping[str, float] = field(default_factory=dict)
    """The value of every arm at that step."""


@dataclass(frozen=True, kw_only=True)
class Suggestion(Decision):
    """A decision about a stored branch."""

    branch: str

    @property
    def reference(self) -> str | None:
        """Where to fork, if it says to steer."""
        return f"{self.branch}@{self.step}" if self.steer else None

    @property
    def command(self) -> str | None:
        """The `fork` command, quoted for a POSIX shell."""
        if self.reference is None:
            return None
        words = [self.reference, "--arm", str(self.arm)]
        if self.reference.startswith("-"):
            words = [*words[1:], "--", self.reference]
        return shlex.join(["tracestore", "fork", *words])


@dataclass(frozen=True, eq=False, repr=False)
class Monitor:
    """Decides whether, where and how to steer. With several arms it takes the best at each step.

    It comes from `Store.vos_train` or from `load`.
    """

    value_function: ValueFunction
    trigger: Trigger
    required_signals: tuple[str, ...] = ()
    """The signals that no training run lacked. Any other may be absent without an error."""
    benchmark: str | None = None
    agent: str | None = None
    tasks: tuple[str, ...] = ()
    """The tasks that trained or calibrated it. Test it on others."""
    expected_gain: float | None = None
    """The mean gain per run, on tasks that had no say in the model or the budget."""
    digest: str | None = None
    """The digest of the log that it was trained from."""
    versions: Mapping[str, str] = field(default_factory=dict)
    gain_interval: tuple[float, float] | None = None
    """The 95% interval of `expected_gain`, over tasks."""

    def __repr__(self) -> str:
        arms = and_more(self.arms, 20)
        return f"<Monitor: {self.mode}, arms {arms}, tau {self.trigger.tau:.4g}>"

    @property
    def mode(self) -> Mode:
        return self.value_function.mode

    @property
    def arms(self) -> tuple[str, ...]:
        return tuple(self.value_function.models)

    @property
    def signals(self) -> tuple[str, ...]:
        return self.value_function.signals

    @property
    def promise(self) -> str:
        """What its threshold guarantees, in words."""
        return self.trigger.promise

    @property
    def top_k(self) -> int | None:
        """How many alternatives per token its signals came from; None if not top-k."""
        cut = [signal for signal in self.signals if estimator(signal) != signal]
        return int(cut[0].rpartition("@")[2]) if cut else None

    @staticmethod
    def load(path: str | PathLike[str]) -> "Monitor":
        """Reads a file of one monitor. `Monitors.load` reads a file of any number."""
        first, *others = Monitors.load(path)
        if others:
            raise InputError(
                f"it holds the monitors of {1 + len(others)} benchmarks or agents, and this needs "
                "one. Train it alone, with `tracestore vos train --where ...`, or in Python take "
                "`Monitors.load(path).of(benchmark, agent)`.",
                str(path),
            )
        return first

    def save(self, path: str | PathLike[str]) -> None:
        """Writes one JSON file, all or nothing."""
        Monitors([self]).save(path)

    def watch(self, *, allow_missing: bool = False) -> "Watch":
        """Starts following one live run."""
        if self.mode != "online":
            raise InputError(
                "an offline monitor needs the whole run: call decide() when it has ended, "
                "or train one with --mode online."
            )
        return Watch(self, allow_missing)

    def predict(self, steps: Sequence[StepSignals], *, allow_missing: bool = False) -> Floats:
        """The value of steering one run: a row per step, and a column for each of `arms`."""
        values = as_matrix(steps, self.signals)
        if steps and not allow_missing:
            check_signals(self, ever_observed(values), {n for s in steps for n in s})
        return self.value_function.of_signals(values, np.array([len(steps)]))

    def decide(
        self, steps: Sequence[StepSignals], *, finished: bool = True, allow_missing: bool = False
    ) -> Decision:
        """Where to steer a run, given each step's signals. A finished run's last step is out."""
        if not finished and self.mode == "offline":
            raise InputError("an offline monitor needs a finished run. Train with --mode online.")
        values = self.predict(steps, allow_missing=allow_missing)
        first = FIRST_STEP[self.mode]
        best = values[first - 1 : len(steps) - finished].max(axis=1)
        if not len(best):
            return Decision(steer=False)
        fires = self.trigger.fires(best)
        step = first + int((fires if self.mode == "online" and fires.any() else best).argmax())
        return _decision(self, step, values[step - 1])


def _decision(monitor: Monitor, step: int, values: Floats) -> Decision:
    """What follows from one step's row of `predict`."""
    best = int(values.argmax())
    steer = step >= FIRST_STEP[monitor.mode] and bool(monitor.trigger.fires(values)[best])
    by_arm = dict(zip(monitor.arms, values.tolist(), strict=True))
    return Decision(steer, step, monitor.arms[best], float(values[best]), by_arm)


def check_signals(monitor: Monitor, present: Bools, offered: set[str]) -> None:
    """Refuses a run whose signals are not those that it was trained on."""
    absent = [signal for signal, found in zip(monitor.signals, present, strict=True) if not found]
    others = sorted(offered - set(monitor.signals))
    twins = {estimator(name) for name in others if fidelity(name)}
    lacking = [s for s in absent if s in monitor.required_signals or estimator(s) in twins]
    if lacking or not present.any():
        raise InputError(
            f"the monitor needs signals that are absent here: {and_more(lacking or absent, 20)}. "
            + (f"Found instead: {and_more(others, 20)}. " if others else "")
            + "Record them at the same fidelity, train a monitor on the signals you have, "
            "or pass --allow-missing to use the training means."
        )


class Watch:
    """Follows one run. The monitor's promise covers the first step at which it says to steer."""

    def __init__(self, monitor: Monitor, allow_missing: bool) -> None:
        self._monitor = monitor
        self._running = Running(1, monitor.value_function.means)
        self._present = np.full(len(monitor.signals), allow_missing)

    def step(self, signals: StepSignals) -> Decision:
        """Takes the signals of the step that just ended, and says whether to steer now."""
        values = as_matrix([signals], self._monitor.signals)
        self._present |= np.isfinite(values[0])
        if self._running.step + 1 >= FIRST_STEP["online"] and not self._present.all():
            check_signals(self._monitor, self._present, set(signals))
        row = self._running.push(values)
        by_arm = self._monitor.value_function.of_features(row)[0]
        return _decision(self._monitor, self._running.step, by_arm)


class Monitors(tuple[Monitor, ...]):
    """A monitor for each benchmark and agent. They share one file."""

    __slots__ = ()

    @staticmethod
    def load(path: str | PathLike[str]) -> "Monitors":
        """Reads a file that `vos train` or `save` wrote."""
        return Monitors(Monitor(**fields) for fields in monitor_file.read(path))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes one JSON file, all or nothing."""
        monitor_file.write([cast(monitor_file.Fields, vars(each)) for each in self], path)

    def of(self, benchmark: str | None, agent: str | None) -> Monitor:
        """The monitor of this benchmark and agent. A lone one serves any."""
        for monitor in self:
            if len(self) == 1 or (monitor.benchmark, monitor.agent) == (benchmark, agent):
                return monitor
        known = and_more([f"({title(each.benchmark, each.agent)})" for each in self], 10)
        raise InsufficientDataError(
            f"there is no monitor for benchmark {benchmark!r} and agent {agent!r}, only for "
            f"{known}. To borrow one, train it alone: `tracestore vos train --where ...`."
        )


AnyMonitor = Monitor | Monitors | str | PathLike[str]


def as_monitors(given: AnyMonitor) -> Monitors:
    """A path is read."""
    if isinstance(given, Monitor):
        return Monitors([given])
    return given if isinstance(given, Monitors) else Monitors.load(given)
