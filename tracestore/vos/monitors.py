"""The monitors of one store, in which each benchmark and agent is fitted apart."""

from os import PathLike

from tracestore.vos.monitor import Monitor
from tracestore.vos.study import InsufficientDataError, listed, title


class Monitors(tuple[Monitor, ...]):
    """A monitor for each benchmark and agent. They share one file."""

    __slots__ = ()

    @staticmethod
    def load(path: str | PathLike[str]) -> "Monitors":
        """Reads a file that `vos train` or `save` wrote."""
        from tracestore.vos.saving import load

        return Monitors(load(path))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes one JSON file, all or nothing."""
        from tracestore.vos.saving import save

        save(self, path)

    def of(self, benchmark: str | None, agent: str | None) -> Monitor:
        """The monitor of this benchmark and agent. A lone one serves any."""
        for monitor in self:
            if len(self) == 1 or (monitor.benchmark, monitor.agent) == (benchmark, agent):
                return monitor
        known = listed((f"({title(each.benchmark, each.agent)})" for each in self), 10)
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
