"""Every run, with its outcome table in small."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil

import pyarrow as pa

from tracestore.api import Store
from tracestore.log.resolve import require_branch
from tracestore.query.records import Record, mean
from tracestore.query.select import conditions
from tracestore.query.snapshot import literal, open_snapshot
from tracestore.query.views.branches import IS_RUN
from tracestore.replay.texts import said
from tracestore.web.heatmap import (
    CONTROLS,
    Cell,
    CellKey,
    cells_at_calls,
    in_order,
    scale_of,
    shade,
    strongest,
)
from tracestore.web.subagents import family_of

_THUMBNAIL_STEPS, _PROMPT, _LATEST_BRANCHES, _OPENING_EVENTS = 40, 240, 2000, 12
_TREES = """SELECT n.name, t.forks, t.latest FROM names n JOIN (
    SELECT run, count(parent) AS forks, max(branch) AS latest FROM the_branches
    WHERE NOT hidden AND {} GROUP BY run) t ON t.run = n.branch"""


@dataclass(frozen=True)
class Thumbnail:
    width: int
    height: int
    paths: dict[str, str]
    """The SVG path of each shade."""


@dataclass(frozen=True)
class Catalog:
    runs: list[Record]
    """Rows of `branches`, with their `forks` counted, whether each is a `subagent`, their `mean`
    delta, and their `best`, `worst` and `net_mean` deltas beyond the control.

    Those with the newest branches come first, so a sweep's work appears at the top.
    """
    deltas: dict[str, dict[CellKey, float | None]]
    """By run."""
    at_calls: dict[str, dict[CellKey, float | None]]
    """The same for forks at a call."""
    choices: dict[str, list[str]]
    """The benchmarks, agents and arms that runs have."""

    def thumbnail(self, run: Record) -> Thumbnail | None:
        """In a long run a column stands for several steps, and shows the strongest of them."""
        cells, length = self.deltas.get(run["branch"]), run["steps"] - 1
        if not cells or length < 1:
            cells = self.at_calls.get(run["branch"], {})
            length = max([run["calls"], *(call for call, _ in cells)])
        if all(delta is None for delta in cells.values()):
            return None
        arms, scale = in_order(arm for _, arm in cells), scale_of(cells.values())
        span = ceil(length / _THUMBNAIL_STEPS)
        width = ceil(length / span)
        paths: dict[str, str] = defaultdict(str)
        for y, arm in enumerate(arms):
            for x in range(width):
                delta = strongest(cells.get((x * span + n + 1, arm)) for n in range(span))
                paths[shade(delta, scale)] += f"M{7 * x} {6 * y}h6v5h-6z"
        return Thumbnail(7 * width, 6 * len(arms), paths)


def of_runs(where: str | None) -> str | None:
    """A condition on runs, as one that any table with a `run` column takes."""
    if not conditions(where):
        return None
    return f"run IN (SELECT branch FROM branches WHERE {conditions(where, 'parent IS NULL')})"


def runs_of(store: Store, where: str | None = None) -> list[Record]:
    """Rows of `branches`, with their `forks`, their `latest` position and `subagent`."""
    runs = store.branches(conditions(where, IS_RUN)).to_pylist()
    return _with_trees(store, runs, "TRUE")


def _with_trees(store: Store, runs: list[Record], chosen: str) -> list[Record]:
    with open_snapshot(store.eventlog) as snapshot:
        trees = {row.pop("name"): row for row in snapshot.records(_TREES.format(chosen))}
    subagents = family_of(store).names
    for run in runs:
        run |= trees.get(run["branch"], {"forks": 0, "latest": 0})
        run["subagent"] = run["branch"] in subagents
    return runs


def catalog(store: Store, where: str | None = None, measure: str = "delta") -> Catalog:
    tables = [store.sot(of_runs(where))]
    return _assemble(runs_of(store, where), tables, cells_at_calls(store), measure)


def latest(store: Store, count: int) -> Catalog:
    """The head of the catalog, at a cost that does not grow with the store."""
    newest = store.sql(f"SELECT run FROM branches ORDER BY position DESC LIMIT {_LATEST_BRANCHES}")
    names = list(dict.fromkeys(row["run"] for row in newest.to_pylist()))[:count]
    listed = ", ".join(map(literal, names)) or "NULL"
    runs = store.branches(f"branch IN ({listed})").to_pylist()
    runs = _with_trees(store, runs, f"run IN (SELECT branch FROM names WHERE name IN ({listed}))")
    calls = {name: cells_at_calls(store, name).get(name, {}) for name in names}
    return _assemble(runs, [store.sot(run=name) for name in names], calls, "delta")


def _assemble(
    runs: list[Record],
    tables: list[pa.Table],
    calls: dict[str, dict[CellKey, Cell]],
    measure: str,
) -> Catalog:
    deltas: dict[str, dict[CellKey, float | None]] = {}
    for table in tables:
        columns = table.select(["run", "step", "arm", measure]).to_pydict()
        for name, step, arm, delta in zip(*columns.values(), strict=True):
            deltas.setdefault(name, {})[step, arm] = delta
    at_calls = {
        name: {place: cell.measured[measure] for place, cell in cells.items() if cell.measured}
        for name, cells in calls.items()
    }
    for run in runs:
        name = run["branch"]
        run["mean"] = mean(deltas.get(name, {}).values())
        net = [*_beyond_control(deltas.get(name, {})), *_beyond_control(at_calls.get(name, {}))]
        run |= {"best": max(net, default=None), "worst": min(net, default=None)}
        run["net_mean"] = mean(net)
    runs.sort(key=lambda run: -run["latest"])
    labels = "benchmark", "agent", "arm"
    choices = {name: sorted({run[name] for run in runs} - {None}) for name in labels}
    return Catalog(runs, deltas, at_calls, choices)


def _beyond_control(cells: dict[CellKey, float | None]) -> list[float]:
    """Each arm's delta less the control's at the same place. With no control, the delta itself."""
    known = [(at, arm, delta) for (at, arm), delta in cells.items() if delta is not None]
    control = {at: delta for at, arm, delta in known if arm in CONTROLS}
    if not control:
        return [delta for _, _, delta in known]
    net = [delta - control[at] for at, arm, delta in known if at in control and arm not in CONTROLS]
    return net or [0.0]


def prompt_of(store: Store, run: str) -> str:
    """The start of what the agent was asked. With no user, whatever the run opens with."""
    with store.eventlog.reader() as reader:
        early = f"branch = ? AND depth > 0 AND depth <= {_OPENING_EVENTS} ORDER BY depth"
        events = reader.events(reader.select(early, require_branch(reader, run).state.branch))
    if events and not events[-1]["step"]:
        events = store.log(f"{run}@0")[1:]
    asked = [event for event in events if event.get("role") == "user"]
    last_before_acting = [event for event in asked if not event["step"]][::-1]
    texts = (said(event).lstrip() for event in (*last_before_acting, *asked, *events))
    start = " ".join(next(filter(None, texts), "")[: 4 * _PROMPT].split())
    return start[:_PROMPT] + "…" * (len(start) > _PROMPT)
