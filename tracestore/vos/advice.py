"""What a monitor makes of a stored branch."""

import pyarrow as pa

from tracestore.errors import InputError, warn
from tracestore.vos.monitor import AnyMonitor, Monitor, Suggestion, as_monitors
from tracestore.vos.study import FIRST_STEP, title
from tracestore.vos.tables import Columns, table
from tracestore.vos.trajectory import Source, Trajectory

VALUES: Columns = {
    "step": pa.int64(),
    "arm": pa.string(),
    "value": pa.float64(),
    "eligible picked": pa.bool_(),
}


def suggest(source: Source, branch: str, given: AnyMonitor, allow_missing: bool) -> Suggestion:
    monitor, path = _matched(source, branch, given)
    return _suggestion(branch, path, monitor, allow_missing)


def values(source: Source, branch: str, given: AnyMonitor, allow_missing: bool) -> pa.Table:
    monitor, path = _matched(source, branch, given)
    choice = _suggestion(branch, path, monitor, allow_missing)
    last = len(path.signals) - _finished(path, monitor)
    rows = [
        {"step": step, "arm": arm, "value": value}
        | {"eligible": FIRST_STEP[monitor.mode] <= step <= last}
        | {"picked": choice.steer and (step, arm) == (choice.step, choice.arm)}
        for step, by_arm in enumerate(monitor.predict(path.signals, allow_missing=True), 1)
        for arm, value in zip(monitor.arms, by_arm, strict=True)
    ]
    return table(rows, VALUES)


def _matched(source: Source, branch: str, given: AnyMonitor) -> tuple[Monitor, Trajectory]:
    """The branch's monitor, and its signals at that monitor's fidelity."""
    monitors = as_monitors(given)
    path = Trajectory.of_branch(source, branch, monitors[0].top_k)
    monitor = monitors.of(path.benchmark, path.agent)
    if monitor.top_k != monitors[0].top_k:
        path = Trajectory.of_branch(source, branch, monitor.top_k)
    if (monitor.benchmark, monitor.agent) != (path.benchmark, path.agent):
        warn(
            f"the monitor's runs had {_origin(monitor)}, and {branch!r} has {_origin(path)}. "
            "Its values and its budget may not carry over."
        )
    return monitor, path


def _origin(of: Monitor | Trajectory) -> str:
    is_unnamed = of.benchmark is None and of.agent is None
    return "no benchmark or agent" if is_unnamed else title(of.benchmark, of.agent)


def _suggestion(branch: str, path: Trajectory, monitor: Monitor, allow_missing: bool) -> Suggestion:
    finished = _finished(path, monitor)
    try:
        decision = monitor.decide(path.signals, finished=finished, allow_missing=allow_missing)
    except InputError as error:
        raise InputError(f"branch {branch!r}: {error.problem}") from None
    return Suggestion(**vars(decision), branch=branch)


def _finished(path: Trajectory, monitor: Monitor) -> bool:
    """An offline monitor takes a branch as it stands, since many a run is never scored."""
    return path.finished or monitor.mode == "offline"
