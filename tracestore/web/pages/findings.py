"""The pages that set runs against each other: studies, agents, labels and one task."""

from functools import partial

from starlette.responses import Response

from tracestore.errors import BadReferenceError, InputError
from tracestore.query.attempts import read_attempts
from tracestore.query.records import Record, grouped, values_of
from tracestore.query.snapshot import open_snapshot
from tracestore.text import and_more, nearest
from tracestore.web.agents import COLUMNS, match, standings
from tracestore.web.catalog import prompt_of
from tracestore.web.display import anchor
from tracestore.web.labels import counts
from tracestore.web.links import equal
from tracestore.web.outline import outline
from tracestore.web.pages.visit import Visit
from tracestore.web.pagination import page_of
from tracestore.web.summary import Comparison, Summary, blank, compared
from tracestore.web.sweeps import cost_of, sweeps_of
from tracestore.web.transcript import Transcript

_SIDE_BY_SIDE, _LABELLED = 12, 50
_OF_RUN = "benchmark agent model arm variant draw score success status steps output_tokens cost"


def study(visit: Visit) -> Response:
    sweeps = sweeps_of(visit.store)
    for sweep in sweeps:
        cost = partial(cost_of, visit.store, sweep["name"])
        sweep["cost"] = visit.figure(("cost", sweep["name"]), cost)
    found = visit.site.studies(visit.position, visit.deadline)
    shown = [each.copy() for each in visit.part(found)]
    for each in shown:
        each.comparisons = {k: _against(visit, each, k, found[1]) for k in each.comparisons}
    if any(sweep["state"] in ("running", "quiet") for sweep in sweeps):
        visit.shown = -1  # Progress is no part of the log, so the browser must keep asking.
    return visit.page("study.html", studies=shown, sweeps=sweeps)


def _against(visit: Visit, study: Summary, kind: str, position: int | None) -> Comparison:
    """Each table keeps its own choice of arm. `against` chooses for those that have none.

    The study may lag behind the log, so what is made of it is kept under its own `position`.
    """
    usual, name = study.comparisons[kind], f"against-{anchor(study.benchmark, study.agent, kind)}"
    wanted = visit.text(name) or visit.text("against")
    if wanted == usual.baseline or wanted not in usual.arms:
        return usual
    if position is None:
        return blank(study.paired[kind], wanted)
    compare = partial(compared, study.paired[kind], study.weights, wanted)
    return visit.site.answers.get((name, wanted), position, compare, fresh=True)[0]


def agents(visit: Visit) -> Response:
    store, by = visit.store, visit.text("by") or "agent"
    labels = visit.labels()
    names = dict.fromkeys(row["label"] for row in labels.on_branches)
    choices = [*COLUMNS, *(f"label.{name}" for name in names if "," not in name)]
    if by not in choices:
        raise InputError(f"runs cannot be grouped by {by!r} here. {nearest(by, choices)}")
    table = visit.figure(("standings", by), partial(standings, store, by))
    a, b = table.rivals or ("", "")
    a, b = visit.text("a") or a, visit.text("b") or b
    visit.pinned |= {"a": a, "b": b}
    found = visit.figure(("match", by, a, b), partial(match, store, by, a, b)) if a and b else None
    return visit.page("agents.html", standings=table, match=found, choices=choices)


def labels(visit: Visit) -> Response:
    found = visit.labels()
    names = found.names
    name = visit.pinned["name"] = visit.text("name") or next(iter(names), "")
    if name and name not in names:
        raise BadReferenceError(f"no branch has the label {name!r}. {nearest(name, names, '')}")
    rows = [row for row in found.named(name) if visit.text("value") in ("", row["value"])]
    return visit.page(
        "labels.html",
        names=names,
        name=name,
        counts=visit.figure(("counts", name), partial(counts, visit.store, found, name)),
        page=page_of(rows, _LABELLED, visit.whole("page")),
    )


def task(visit: Visit) -> Response:
    store, name = visit.store, visit.required("name")
    with open_snapshot(store.eventlog) as snapshot:
        attempts = grouped(
            read_attempts(snapshot, equal(task=name), _OF_RUN.split()), values_of("benchmark")
        )
    benchmarks = [benchmark for (benchmark,) in attempts]
    if not benchmarks:
        raise BadReferenceError(f"no run attempts the task {name!r}.")
    benchmark = visit.text("benchmark") or (None if None in benchmarks else benchmarks[0])
    if (benchmark,) not in attempts:
        others = and_more([each or "no benchmark" for each in benchmarks], 5)
        raise BadReferenceError(f"the task {name!r} is not in that benchmark, but in {others}.")
    visit.pinned["benchmark"] = benchmark
    runs, where = attempts[benchmark,], equal(benchmark=benchmark, task=name)
    runs.sort(key=lambda run: (run["agent"] or "", not run["success"]))
    page = page_of(runs, _SIDE_BY_SIDE, visit.whole("page"))
    shown = {run["branch"] for run in page.items}
    parted = visit.figure(("parted", where), lambda: store.divergences(where).to_pylist())
    parted = [row for row in parted if row["lost"] in shown]
    return visit.page(
        "task.html",
        name=name,
        where=where,
        benchmarks=benchmarks,
        runs=runs,
        prompt=prompt_of(store, runs[0]["branch"]),
        page=page,
        columns=[_column(visit, run, parted) for run in page.items],
        parted=parted,
    )


def _column(visit: Visit, run: Record, parted: list[Record]) -> Record:
    name = run["branch"]
    path = visit.store.log(name)
    steps = {row[f"{side}_step"] for row in parted for side in ("won", "lost") if row[side] == name}
    return run | {"outline": outline(Transcript(path), path), "parts_at": steps}
