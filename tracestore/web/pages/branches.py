"""A run or a continuation, and two of them side by side."""

from collections.abc import Sequence

from starlette.responses import Response

from tracestore.query.bisection import bisection_of
from tracestore.query.records import Record
from tracestore.query.select import conditions
from tracestore.schema.kinds import NOTES, Json
from tracestore.web.forks import forks, forks_of_run
from tracestore.web.heatmap import Grid, grids_of
from tracestore.web.labels import labels_of
from tracestore.web.outline import outline
from tracestore.web.pages.visit import Visit
from tracestore.web.pagination import page_of
from tracestore.web.sides import sides
from tracestore.web.subagents import Nesting, started_at
from tracestore.web.transcript import Group, Transcript, outcome_at

_GROUPS, _INHERITED = 150, 100


def branch(visit: Visit) -> Response:
    store, name = visit.store, visit.reference("name")
    notes = [event for event in store.events(name) if event["kind"] in NOTES]
    path = store.log(name)
    own = [event for event in path if event["branch"] == name]
    inherited, row = path[: -len(own)], _row(visit, name)
    transcript = Transcript(path, notes)
    if visit.text("find"):
        transcript.seek(visit.text("at"), visit.text("find"))
    groups, weigh = transcript.groups(own), transcript.weight
    place = _place(visit, groups, notes)
    page = page_of(groups, _GROUPS, visit.whole("page"), weigh=weigh, holding=place)
    latest_first = transcript.groups(inherited)[::-1][:_INHERITED] if page.number == 1 else []
    folded = page_of(latest_first, _INHERITED, 1, weigh=weigh).items[::-1]
    entries, folded_entries = transcript.entries(page.items), transcript.entries(folded)
    family = visit.site.family(visit.position)
    Nesting(store, family).fill([*entries, *folded_entries])

    grids = [Grid(name, path[-1]["step"])] if inherited else _grids(visit, path, row)
    grids[0].add_signals(store, visit.site.monitors)
    grids[0].bisection = bisection_of(notes)
    tree = forks_of_run(store, name)
    outcome = outcome_at(path[-1], notes)
    return visit.page(
        "branch.html",
        name=name,
        row=row,
        path=path,
        labels=labels_of(store, path[0]["branch"], name)
        if row and any("labels" in n for n in notes)
        else [],
        inherited=inherited,
        folded=folded_entries,
        not_folded=len(inherited) - sum(map(len, folded)),
        entries=entries,
        outcome=outcome and transcript.entry(outcome),
        page=page,
        maps=[(grid, _columns(visit, grid, page.items[0][0]["step"])) for grid in grids],
        steps_here={
            lead["step"] for lead, *_ in (*folded, *page.items) if lead["kind"] == "action"
        },
        events_here={event["id"] for group in page.items for event in group},
        outline=outline(transcript, own),
        forks=forks(tree, name) if row and len(tree) > 1 else None,
        starter=started_at(store, path[0]),
        is_subagent=path[0]["branch"] in family.names,
        subagents=family.by_run.get(name, []),
    )


def diff(visit: Visit) -> Response:
    store, (a, b) = visit.store, (visit.reference(name) for name in "ab")
    both = sides(store, (store.log(a), store.log(b)), visit.whole("page", 0) or None)
    path, rows = both.paths[0], [_row(visit, name) for name in (a, b)]
    grids = _grids(visit, path, rows[0]) if path[0]["branch"] == a else []
    places = (
        (grid, place)
        for grid in grids
        for place, cell in grid.cells.items()
        if any(draw["branch"] == b for draw in cell.draws)
    )
    grid, place = next(places, (None, None))
    probed = (probes for each in grids for probes in each.probes.values())
    ends = dict.fromkeys(each[-1]["branch"] for each in both.paths)
    return visit.page(
        "diff.html",
        names=(a, b),
        sides=both,
        rows=rows,
        retracted=[name for name in ends if visit.is_retracted(name)],
        grid=grid,
        steps=grid.window(place[0]) if grid and place else None,
        place=place,
        probes=next((each for each in probed if rows[1] in each), []),
    )


def _row(visit: Visit, name: str) -> Record | None:
    """None for a retracted branch, and for a reference that is no branch."""
    rows = visit.store.branches(conditions(None, branch=name)).to_pylist()
    return rows[0] if rows else None


def _grids(visit: Visit, path: list[Json], row: Record | None) -> list[Grid]:
    tried = visit.site.arms(visit.position).get((row["benchmark"], row["agent"]), []) if row else []
    return grids_of(visit.store, path, tried, net=bool(visit.text("net")))


def _place(visit: Visit, groups: Sequence[Group], notes: Sequence[Json]) -> int | None:
    """The index of the group that was asked for: by an event, a note on one, or a step."""
    at, step = visit.text("at"), visit.whole("step", -1)
    at = next((note["parent"] for note in notes if note["id"] == at), at)
    for place, group in enumerate(groups if at or step >= 0 else ()):
        if group[0]["step"] == step or any(event["id"] == at for event in group):
            return place
    return len(groups) - 1 if step > 0 else None


def _columns(visit: Visit, grid: Grid, first_shown: int) -> range:
    """In a long run, the part that was asked for, or else the one that tells most."""
    name = "from" if grid.calls is None else "from-call"
    usual = first_shown if grid.focus is None else grid.focus
    columns = grid.window(visit.whole(name, usual))
    visit.pinned[name] = columns.start
    return columns
