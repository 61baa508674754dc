"""The pages about the whole store: its runs, and search."""

import re
from collections.abc import Iterator
from functools import partial

from markupsafe import escape
from starlette.responses import RedirectResponse, Response

from tracestore.errors import BadReferenceError, InputError
from tracestore.query.records import Record, grouped, values_of
from tracestore.query.select import conditions
from tracestore.query.snapshot import open_snapshot
from tracestore.schema.kinds import KINDS
from tracestore.text import nearest
from tracestore.web.agents import CHANGES, match
from tracestore.web.catalog import Catalog, prompt_of
from tracestore.web.display import visible
from tracestore.web.matches import Sought
from tracestore.web.pages.visit import RUNS_A_PAGE, Visit
from tracestore.web.pagination import page_of
from tracestore.web.searches import Found

_HITS, _MOST_HITS, _SQL_SECONDS, _VALUES = 50, 2000, 10, 30
_SOONER_SECONDS = 0.5
_ADDED = {"forks": "BIGINT", "best": "DOUBLE PRECISION", "worst": "DOUBLE PRECISION"}
"""The columns that the list adds to those of `branches`."""
_SORTS = [
    "branch",
    "task",
    "benchmark",
    "agent",
    "score",
    "steps",
    "input_tokens",
    "output_tokens",
    "cost",
]
_SORTS += _ADDED
_RESULTS = {"succeeded": True, "failed": False, "unscored": None}


def runs(visit: Visit) -> Response:
    site, query = visit.site, visit.request.query_params
    if any(query.values()):
        found = visit.part(site.catalog(visit.position))
    else:
        # The latest runs fill the first screen, so the others are hardly worth waiting for.
        deadline = visit.deadline and visit.deadline - _SOONER_SECONDS
        found = visit.part(site.front_page(visit.position, deadline))
    only_latest, problem = visit.is_partial, None
    try:
        asked = "runs", only_latest, visit.shown, *(p for p in query.items() if p[0] != "page")
        chosen = visit.answer(asked, lambda: _chosen(visit, found))
    except InputError as error:
        chosen, problem = [], str(error)
    page = page_of(chosen, RUNS_A_PAGE, visit.whole("page"))
    names = tuple(run["branch"] for run in page.items)
    prompts = visit.answer(
        ("prompts", names), lambda: {n: prompt_of(visit.store, n) for n in names}
    )
    labels = [] if only_latest else visit.labels().on_branches
    return visit.page(
        "runs.html",
        400 if problem else 200,
        catalog=found,
        page=page,
        prompts=prompts,
        problem=problem,
        only_latest=only_latest,
        labels=[row for row in labels if row["branch"] in prompts],
        label_choices=_label_choices(labels),
        subagents=sum(run["subagent"] for run in found.runs),
        results=_RESULTS,
    )


def _chosen(visit: Visit, found: Catalog) -> list[Record]:
    rows = [run for run in found.runs if run["subagent"] == bool(visit.text("subagents"))]
    for names in _named_runs(visit, found):
        rows = [run for run in rows if run["branch"] in names]
    for name in found.choices:
        if wanted := visit.text(name):
            rows = [run for run in rows if run[name] == wanted]
    if result := visit.text("result"):
        if result not in _RESULTS:
            raise InputError(f"there is no result {result!r}. {nearest(result, _RESULTS)}")
        rows = [run for run in rows if run["success"] is _RESULTS[result]]
    for word in visit.text("q").casefold().split():
        rows = [run for run in rows if word in f"{run['branch']} {run['task']}".casefold()]
    if not (sort := visit.text("sort")):
        return rows
    if (column := sort.removeprefix("-")) not in _SORTS:
        raise InputError(f"runs cannot be sorted by {column!r}. {nearest(column, _SORTS)}")
    known = [run for run in rows if run[column] is not None]
    tie = "net_mean" if column in ("best", "worst") else "branch"
    known.sort(key=lambda run: (run[column], run[tie]), reverse=sort != column)
    return known + [run for run in rows if run[column] is None]


def _named_runs(visit: Visit, found: Catalog) -> Iterator[set[str]]:
    """The runs that each of the filters which need a query lets through."""
    if visit.text("where").strip():
        yield _meeting(visit, found, visit.text("where"))
    if wanted := visit.text("label"):
        rows = visit.labels().on_branches
        yield {row["branch"] for row in rows if wanted in (row["label"], _pair(row))}
    if change := visit.text("change"):
        if change not in CHANGES:
            raise InputError(f"there is no change {change!r}. {nearest(change, CHANGES)}")
        sides = tuple(map(visit.required, ("on", "a", "b")))
        yield visit.figure(("match", *sides), partial(match, visit.store, *sides)).runs(change)


def _meeting(visit: Visit, found: Catalog, where: str) -> set[str]:
    with open_snapshot(visit.store.eventlog) as snapshot:
        source = "branches"
        if _ADDED.keys() & set(re.findall(r"\w+", where.lower())):
            rows = [[run[name] for name in ("branch", *_ADDED)] for run in found.runs]
            types = {"listed": "TEXT"} | _ADDED
            added = snapshot.dialect.constants(snapshot.transaction.driver, types, rows)
            source += f" JOIN ({added}) added ON listed = branch"
        query = f"SELECT branch FROM {source} WHERE {conditions(where, 'parent IS NULL')}"
        with snapshot.cursor(query, _SQL_SECONDS) as cursor:
            return {name for (name,) in cursor.fetchall()}


def _label_choices(labels: list[Record]) -> list[str]:
    """Each label, and each of its values unless it has too many to choose from."""
    choices = []
    for (name,), rows in grouped(labels, values_of("label")).items():
        values = sorted(set(map(_pair, rows)))
        choices += [name, *(values if len(values) <= _VALUES else ())]
    return choices


def _pair(label: Record) -> str:
    return f"{label['label']}={label['value']}"


def search(visit: Visit) -> Response:
    text, kind = visit.text("q"), visit.text("kind") or None
    number = max(1, min(visit.whole("page"), _MOST_HITS // _HITS))
    found, named = Found([], None), None
    if text.strip():
        limit = min(number * _HITS + 1, _MOST_HITS)
        found = visit.site.searches.find(text, kind, limit, visit.deadline)
        named = visit.answer(("named", text), lambda: _named(visit, text.strip()))
    visit.is_partial = found.share is not None
    # A later page waits for its own hits, and does not show those of an earlier one meanwhile.
    hits = [] if visit.is_partial and len(found.hits) <= (number - 1) * _HITS else found.hits
    page, sought = page_of(hits, _HITS, number), Sought.of(text, anchored=False)
    snippets = [escape(visible(hit["snippet"])) for hit in page.items]
    return visit.page(
        "search.html",
        page=page,
        snippets=[sought.mark(snippet) or snippet for snippet in snippets],
        named=named,
        kinds=KINDS,
        found=found,
        more=page.number < page.count or len(hits) == _MOST_HITS,
    )


def go(visit: Visit) -> Response:
    """To the branch or the event that a reference names."""
    ref = visit.reference("ref")
    event = visit.store.show(ref)
    links = visit.links
    target = links.branch(ref) if event["branch"] == ref else links.event(event["id"])
    return RedirectResponse(str(target), 303)


def _named(visit: Visit, text: str) -> Record | None:
    try:
        event = visit.store.show(text)
    except BadReferenceError:
        return None
    return {name: event[name] for name in ("id", "kind", "branch")}
