"""A study in one HTML file that needs no server and runs no script."""

import base64
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any

from markupsafe import Markup

from tracestore.api import Store
from tracestore.errors import InputError
from tracestore.files import check_target, replacing
from tracestore.query.bisection import bisection_of
from tracestore.query.records import Record, grouped, values_of
from tracestore.schema.kinds import NOTES
from tracestore.vos.monitor import AnyMonitor, Monitors, as_monitors
from tracestore.web.agents import match, standings
from tracestore.web.catalog import catalog, of_runs, prompt_of
from tracestore.web.content import Picture
from tracestore.web.forks import forks, forks_of_run
from tracestore.web.heatmap import CONTROLS, arms_by_study, grids_of
from tracestore.web.labels import all_labels, counts
from tracestore.web.links import Links
from tracestore.web.outline import outline
from tracestore.web.render import asset, render
from tracestore.web.sides import sides
from tracestore.web.subagents import Family, Nesting, family_of
from tracestore.web.summary import summarize
from tracestore.web.transcript import Transcript

_LISTED, _EVENTS, _CONTINUATIONS, _CHARACTERS, _COLUMNS = 500, 1000, 200, 4000, 200
_COMPARED, _LABELS = 60, 5


class _Anchors(Links):
    """Each run and continuation is a part of the file, which shows while the address names it."""

    def __init__(self, names: Sequence[str]) -> None:
        self.ids = {name: f"b{place}" for place, name in enumerate(names)}

    def branch(self, name: str) -> str | None:
        return f"#{self.ids[name]}" if name in self.ids else None

    def diff(self, a: str, b: str) -> str | None:
        return self.branch(b)

    def step(self, name: str, step: int) -> str | None:
        return f"{self.branch(name)}-step-{step}" if name in self.ids else None

    def place(self, branch: str, id: str, sought: str | None = None) -> str | None:
        return f"{self.branch(branch)}-e-{id[:12]}" if branch in self.ids else None

    def runs(self, *conditions: str | None, **query: object) -> None:
        return None

    def task(self, run: Mapping[str, Any]) -> None:
        return None

    def labels(self, name: str, value: str | None = None) -> None:
        return None

    def whole_text(self, id: str) -> None:
        return None

    def event(self, id: str) -> None:
        return None

    def reference(self, ref: str) -> str | None:
        return self.branch(ref)

    def picture(self, id: str, picture: Picture) -> str:
        return picture.data_url


def report(
    store: Store,
    output: str | os.PathLike[str],
    *,
    where: str | None = None,
    runs: int = 10,
    monitor: AnyMonitor | None = None,
    title: str | None = None,
) -> None:
    """Write the summary of the runs that `where` picks, and `runs` of them in full.

    Those in full come from each benchmark, agent and result in turn, most changed first.
    """
    target = check_target(output, (".html", ".htm"))
    if runs < 0:
        raise InputError(f"`runs` is how many to include in full, 0 or more, not {runs}.")
    monitors = None if monitor is None else as_monitors(monitor)
    found = catalog(store, where)
    if not found.runs:
        place = f"meets the condition {where!r}" if where else "is in the store"
        raise InputError(f"no run {place}. `tracestore branches` lists them.")
    ranked = _ranked(
        [run for run in found.runs if run["forks"] or not run["subagent"]] or found.runs
    )
    trees = {run["branch"]: forks_of_run(store, run["branch"]) for run in ranked[:runs]}
    kept = {name: _telling(tree) for name, tree in trees.items()}
    held = [*trees, *(node["branch"] for nodes in kept.values() for node in nodes)]
    links, style = _Anchors(held), asset("style.css")
    family, arms = family_of(store), arms_by_study(store)
    agents, labels = standings(store, "agent", where), all_labels(store, of_runs(where))
    counted = [name for name in labels.names if not labels.is_free_text(name)]
    path = store.eventlog.database.path
    html = render(
        "report.html",
        title=title or (path.stem if path else "Study"),
        where=where,
        links=links,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        digest=store.digest(),
        studies=summarize(store, where),
        catalog=found,
        standings=agents,
        match=agents.rivals and match(store, "agent", *agents.rivals, where),
        labels=labels.on_branches,
        counts={name: counts(store, labels, name, where) for name in counted[:_LABELS]},
        total=len(ranked),
        listed=ranked[: max(runs, _LISTED)],
        prompts={name: prompt_of(store, name) for name in trees},
        details=(
            _details(
                store,
                run,
                trees[run["branch"]],
                kept[run["branch"]],
                monitors,
                family,
                arms.get((run["benchmark"], run["agent"]), []),
            )
            for run in ranked[:runs]
        ),
    )
    with replacing(target) as draft:
        draft.write_text(html, encoding="utf-8", newline="\n")


def _ranked(runs: Sequence[Record]) -> list[Record]:
    def change(run: Record) -> tuple[float, int, str]:
        return -abs(run["mean"] or run["net_mean"] or 0), -run["forks"], run["branch"]

    groups = grouped(runs, values_of("benchmark", "agent", "success")).values()
    queues = sorted((sorted(group, key=change) for group in groups), key=lambda q: change(q[0]))
    return list(filter(None, chain.from_iterable(zip_longest(*queues))))


def _telling(tree: list[Record]) -> list[Record]:
    """The continuations that changed the score most. Every cell gets a draw before any gets two."""
    cells = grouped(tree[1:], values_of("parent", "fork_step", "arm")).values()
    turns = [
        (not change, turn, -change, node["arm"] in CONTROLS, node["fork_step"], node["branch"])
        for draws in cells
        for turn, node in enumerate(sorted(draws, key=_change, reverse=True))
        for change in [_change(node)]
    ]
    chosen = {turn[-1] for turn in sorted(turns)[:_CONTINUATIONS]}
    return [node for node in tree if node["branch"] in chosen]


def _change(node: Record) -> float:
    """Where the parent has no score, any score is news."""
    return float(abs((node["score"] if node["delta"] is None else node["delta"]) or 0))


def _details(
    store: Store,
    run: Record,
    tree: list[Record],
    kept: list[Record],
    monitors: Monitors | None,
    family: Family,
    arms: list[str],
) -> dict[str, Any]:
    name = run["branch"]
    path = store.log(name)
    notes = [event for event in store.events(name) if event["kind"] in NOTES]
    transcript, grids = Transcript(path, notes, _CHARACTERS), grids_of(store, path, arms, net=False)
    grids[0].add_signals(store, monitors)
    grids[0].bisection = bisection_of(notes)
    entries = transcript.entries(transcript.groups(path[:_EVENTS]))
    Nesting(store, family).fill(entries)
    cells = {
        draw["branch"]: (cell, grid.place_name(column))
        for grid in grids
        for (column, _), cell in grid.cells.items()
        for draw in cell.draws
    }
    depths = {event["id"]: depth for depth, event in enumerate(path)}

    def continuations() -> Iterator[dict[str, Any]]:
        for node in kept:
            if node["parent"] == name:  # The long prefix is read only once.
                own = [e for e in store.events(node["branch"]) if e["kind"] not in NOTES]
                paths = path, path[: depths[own[0]["parent"]] + 1] + own
            else:
                paths = store.log(node["parent"]), store.log(node["branch"])
            cell, place = cells.get(node["branch"], (None, f"after step {node['fork_step']}"))
            both = sides(store, paths, limit=_CHARACTERS, most=_COMPARED)
            yield {"node": node, "sides": both, "cell": cell, "place": place}

    return {
        "row": run,
        "entries": entries,
        "outline": outline(transcript, path[:_EVENTS]),
        "left_out": max(len(path) - _EVENTS, 0),
        "maps": [(grid, grid.telling(_COLUMNS)) for grid in grids],
        "forks": forks(tree, name) if len(tree) > 1 else None,
        "continuations": continuations(),
    }
