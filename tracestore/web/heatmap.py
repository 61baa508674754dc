"""The step-by-arm grid of one run, with its signals and a monitor's values along the same steps."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, starmap

from tracestore.api import Store
from tracestore.errors import InputError
from tracestore.query.bisection import Bisection, search_of
from tracestore.query.records import Record, grouped, mean, values_of
from tracestore.query.select import conditions
from tracestore.query.snapshot import open_snapshot
from tracestore.query.views.branches import AFTER_A_STEP, IS_DRAW
from tracestore.schema.kinds import SCOPES, Json
from tracestore.text import and_more
from tracestore.vos import Monitor, Monitors
from tracestore.vos.study import REWIND
from tracestore.vos.trajectory import Trajectory
from tracestore.web.display import is_zero, signed
from tracestore.web.notices import notices

CONTROLS = (REWIND, "KEEP")
"""The arms that change nothing: after a step, and at a call."""

_SHADES, _HEIGHTS, _NAMED, _COLUMNS = 4, 10, 3, 40
# A fork inside a step is at the call that its first event concerns, or else at the last one made.
_AT_CALLS = f"""SELECT n.name AS branch, rn.name AS run, b.arm, b.draw, b.score,
    r.score AS reference_score, coalesce(nullif(first.call, 0), fork.calls) AS call
    FROM the_branches b JOIN the_log next ON next.branch = b.run AND next.depth = b.start
    JOIN log fork ON fork.position = b.fork
    LEFT JOIN log first ON first.branch = b.branch AND first.depth = b.start + 1
    JOIN the_branches r ON r.branch = b.run
    JOIN names n ON n.branch = b.branch JOIN names rn ON rn.branch = b.run
    WHERE {IS_DRAW} AND NOT {AFTER_A_STEP}"""
_ARMS = f"""SELECT DISTINCT r.benchmark, r.agent, b.arm
    FROM (SELECT DISTINCT b.run, b.arm FROM the_branches b WHERE {IS_DRAW}) b
    JOIN the_branches r ON r.branch = b.run"""

CellKey = tuple[int, str]
"""A step, or a call, and an arm."""


@dataclass
class Cell:
    draws: list[Record]
    """Its rows of `branches`, scored or not, the most typical first."""
    measured: Record | None
    """Its row of `sot`."""


@dataclass
class Grid:
    branch: str
    length: int
    cells: dict[CellKey, Cell] = field(default_factory=dict)
    measure: str = "delta"
    """A column of `sot`. It is `score` for a run that has none to subtract."""
    calls: list[int] | None = None
    """Where the columns are calls and not steps, the step of each."""
    tried: Sequence[str] = ()
    """The arms of the run's study, some of which it may lack."""
    bisection: Bisection | None = None
    probes: dict[tuple[int, int], list[Record]] = field(default_factory=dict)
    """By search and step, the best score first."""
    rule: str = ""
    """How the monitor chooses."""
    signals: dict[str, dict[int, float]] = field(default_factory=dict)
    predicted: dict[CellKey, Record] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)
    """Why the monitor may not suit this branch, or could not be applied."""

    @property
    def arms(self) -> list[str]:
        return in_order([*self.tried, *(arm for _, arm in self.cells)])

    @property
    def predicted_arms(self) -> list[str]:
        return in_order(arm for _, arm in self.predicted)

    @property
    def steps(self) -> range:
        first = 0 if self.bisection else min([1, *(step for step, _ in self.cells)])
        return range(first, self.length + 1)

    @property
    def is_measured(self) -> bool:
        return any(cell.measured for cell in self.cells.values())

    @property
    def is_drawn(self) -> bool:
        return bool(self.is_measured or self.signals or self.bisection)

    @property
    def windows(self) -> dict[range, float | None]:
        """The columns in parts that a page can draw, each with its strongest cell."""
        steps, peaks = self.steps, self._peaks()
        starts = [steps.start, *range(1 + _COLUMNS, steps.stop, _COLUMNS), steps.stop]
        return {part: strongest(map(peaks.get, part)) for part in starmap(range, pairwise(starts))}

    @property
    def focus(self) -> int | None:
        """The column that tells most."""
        if self.bisection:
            return self.bisection.step
        peaks = self._peaks()
        return max(peaks, key=lambda step: (_strength(peaks[step]), -step), default=None)

    def window(self, step: int) -> range:
        parts = list(self.windows)
        return next((part for part in parts if step < part.stop), parts[-1])

    def telling(self, most: int) -> list[int]:
        """So many of the columns, those with the strongest cells first to be kept."""
        peaks, focus = self._peaks(), self.focus

        def rank(step: int) -> tuple[bool, tuple[float, float]]:
            return step == focus, _strength(peaks[step]) if step in peaks else (-1, 0)

        return sorted(sorted(self.steps, key=rank, reverse=True)[:most])

    def step_of(self, column: int) -> int:
        return column if self.calls is None else self.calls[column - 1]

    def place_name(self, column: int) -> str:
        return f"after step {column}" if self.calls is None else f"at call {column}"

    def _peaks(self) -> dict[int, float]:
        columns = grouped(self.cells, lambda place: place[:1])
        peaks = {step: strongest(map(self.value, places)) for (step,), places in columns.items()}
        return {step: peak for step, peak in peaks.items() if peak is not None}

    @property
    def scale(self) -> float:
        return scale_of(map(self.value, self.cells))

    def value(self, place: CellKey) -> float | None:
        cell = self.cells.get(place)
        return cell.measured[self.measure] if cell and cell.measured else None

    def heights(self, signal: str) -> dict[int, int]:
        """Each step's bar, from the signal's least value on this path to its greatest."""
        values = self.signals[signal]
        low, high = min(values.values()) / 2, max(values.values()) / 2  # Halves cannot overflow.
        return {
            step: round((value / 2 - low) / (high - low) * _HEIGHTS) if high > low else 0
            for step, value in values.items()
        }

    def add_signals(self, store: Store, monitors: Monitors | None) -> None:
        path = Trajectory.of_branch(store, self.branch)
        for step, values in enumerate(path.signals, 1):
            for name, value in values.items():
                self.signals.setdefault(name, {})[step] = value
        if monitors and self.length:
            try:
                monitor = monitors.of(path.benchmark, path.agent)
            except InputError as error:
                self.caveats = [str(error)]
                return
            try:
                with notices() as self.caveats:
                    rows = store.vos_values(self.branch, monitor).to_pylist()
            except InputError:
                absent = and_more([s for s in monitor.signals if s not in self.signals], _NAMED)
                self.caveats = [f"the monitor needs signals that are absent: {absent}."]
            else:
                self.predicted = {(row["step"], row["arm"]): row for row in rows if row["eligible"]}
                self.rule = _rule(monitor)


def _rule(monitor: Monitor) -> str:
    trigger = monitor.trigger
    if trigger.tau == math.inf:
        return trigger.promise
    choice = "the first step" if monitor.mode == "online" else "the highest prediction of the run"
    if trigger.always:
        return f"It has no threshold, and steers at {choice}."
    test = "whose best prediction" if monitor.mode == "online" else "if that"
    test += " exceeds" if trigger.threshold == "conformal" else " reaches"
    return f"It steers once, at {choice} {test} its threshold of {signed(trigger.tau, 3)}."


def arms_by_study(store: Store) -> dict[tuple[str | None, str | None], list[str]]:
    with open_snapshot(store.eventlog) as snapshot:
        studies = grouped(snapshot.records(_ARMS), values_of("benchmark", "agent"))
    return {(key[0], key[1]): [row["arm"] for row in rows] for key, rows in studies.items()}


def grids_of(store: Store, path: Sequence[Json], tried: Sequence[str], *, net: bool) -> list[Grid]:
    """A run's cells by step, and those by call if it has any."""
    by_step, by_call = _step_grid(store, path, net=net), _call_grid(store, path, net=net)
    for grid, other in (by_step, by_call), (by_call, by_step):
        elsewhere = {arm for _, arm in other.cells}
        grid.tried = [arm for arm in tried if arm not in elsewhere]
    return [by_step, *[by_call] * by_call.is_measured]


def cells_at_calls(store: Store, run: str | None = None) -> dict[str, dict[CellKey, Cell]]:
    """By run. The outcome table holds only forks after a whole step, and these are the others."""
    with open_snapshot(store.eventlog, run=run) as snapshot:
        draws = [draw for draw in snapshot.records(_AT_CALLS) if draw["call"]]
    found: dict[str, dict[CellKey, Cell]] = defaultdict(dict)
    for (name, call), at_call in grouped(draws, values_of("run", "call")).items():
        control = mean(draw["score"] for draw in at_call if draw["arm"] in CONTROLS)
        for (arm,), rows in grouped(at_call, values_of("arm")).items():
            score, reference = mean(row["score"] for row in rows), rows[0]["reference_score"]
            found[name][call, arm] = cell = Cell(rows, None)
            if score is not None:
                cell.measured = {"score": score, "reference_score": reference}
                cell.measured["draws"] = sum(row["score"] is not None for row in rows)
                for measure, base in ("delta", reference), ("net_delta", control):
                    cell.measured[measure] = None if base is None else score - base
                cell.draws = _typical_first(rows, cell.measured)
    return found


def _call_grid(store: Store, path: Sequence[Json], *, net: bool) -> Grid:
    run, calls = path[0]["branch"], [event["step"] for event in path if event["kind"] == "call"]
    cells = cells_at_calls(store, run).get(run, {})
    cells = {place: cell for place, cell in cells.items() if place[0] <= len(calls)}
    return Grid(run, len(calls), cells, _measure(cells, net), calls)


def _measure(cells: dict[CellKey, Cell], net: bool) -> str:
    if any(cell.measured and cell.measured["delta"] is None for cell in cells.values()):
        return "score"
    return "net_delta" if net else "delta"


def _step_grid(store: Store, path: Sequence[Json], *, net: bool) -> Grid:
    """The cells of the run whose events are `path`."""
    run = path[0]["branch"]
    measured = {(row["step"], row["arm"]): row for row in store.sot(run=run).to_pylist()}
    ends = {event["step"]: event["id"] for event in path}
    draws, grid = defaultdict(list), Grid(run, path[-1]["step"])
    for row in store.branches(conditions(None, run=run), sort="draw").to_pylist():
        if row["parent"] == run and (search := search_of(row)):
            grid.probes.setdefault((search, row["fork_step"]), []).append(row)
        if row["arm"] is not None and row["fork_event"] == ends.get(row["fork_step"], ""):
            draws[row["fork_step"], row["arm"]].append(row)
    for probes in grid.probes.values():
        probes.sort(key=lambda probe: math.inf if probe["score"] is None else -probe["score"])
    for place, rows in draws.items():
        if cell := measured.get(place):
            grid.cells[place] = Cell(_typical_first(rows, cell), cell)
        elif any(row["score"] is None for row in rows):
            grid.cells[place] = Cell(rows, None)
    grid.measure = _measure(grid.cells, net)
    return grid


def _typical_first(draws: list[Record], cell: Record) -> list[Record]:
    """Of draws equally near the mean, the one that differs from the run explains the colour."""
    reference = cell["reference_score"] or 0.0
    return sorted(
        draws,
        key=lambda draw: (
            (math.inf, 0)
            if draw["score"] is None
            else (abs(draw["score"] - cell["score"]), -abs(draw["score"] - reference))
        ),
    )


def in_order(arms: Iterable[str]) -> list[str]:
    """Scopes from narrow to wide, other arms by name, and the control last."""

    def key(arm: str) -> tuple[bool, int, str]:
        scope = arm.partition("-")[0]
        return arm == REWIND, SCOPES.index(scope) if scope in SCOPES else len(SCOPES), arm

    return sorted(set(arms), key=key)


def strongest(values: Iterable[float | None]) -> float | None:
    """The value furthest from zero."""
    return max((value for value in values if value is not None), key=_strength, default=None)


def _strength(value: float) -> tuple[float, float]:
    return abs(value), value


def scale_of(values: Iterable[float | None], least: float = 1.0) -> float:
    """The change that gets the deepest colour. Scores mostly run from 0 to 1."""
    return max([least, *(abs(value) for value in values if value and math.isfinite(value))])


def shade(value: float | None, scale: float = 1.0) -> str:
    """A CSS class. Any change at all gets a colour."""
    if value is None:
        return "unmeasured"
    if is_zero(value) or math.isnan(value):
        return "zero"
    depth = math.ceil(min(abs(value) / scale, 1) * _SHADES - 1e-9) or 1
    return f"{'up' if value > 0 else 'down'}{depth}"
