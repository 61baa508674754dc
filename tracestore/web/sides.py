"""Two paths side by side, from where they part."""

from dataclasses import dataclass

from tracestore.api import Store
from tracestore.log.resolve import resolve
from tracestore.query.diff import aligned, totals_of
from tracestore.query.divergences import deeds, first_difference, shared_length
from tracestore.query.records import Record
from tracestore.schema.kinds import Json, takeover_of
from tracestore.web.errored import fault_of
from tracestore.web.pagination import Page, page_of
from tracestore.web.transcript import IN_A_LIST, Entry, Transcript, outcome_at

_ROWS, _CONTEXT = 150, 3

Paths = tuple[list[Json], list[Json]]


@dataclass(frozen=True)
class Pair:
    change: str
    a: Entry | None
    b: Entry | None
    parts: bool
    """Whether it holds the first call in which the two differ."""


@dataclass(frozen=True)
class Sides:
    paths: Paths
    fork: Json | None
    """The last event that they share."""
    context: list[Entry]
    """The end of what they share."""
    totals: dict[str, tuple[float | None, float | None]]
    page: Page[Record]
    pairs: list[Pair]
    is_cut: bool
    faults: dict[str, Entry]
    """The outcome of each side, A or B, that is an errored draw."""


def sides(
    store: Store,
    paths: Paths,
    page: int | None = 1,
    limit: int = IN_A_LIST,
    most: int | None = None,
) -> Sides:
    """With no `page`, the one where their calls first differ. `most` limits each side's events."""
    with store.eventlog.reader() as reader:
        a, b = (totals_of(reader, resolve(reader, path[-1]["id"]), path) for path in paths)
    totals = {name: (a[name], b[name]) for name in a if (a[name], b[name]) != (None, None)}
    shared = shared_length(*([event["id"] for event in path] for path in paths))
    fork = paths[0][shared - 1] if shared else None
    start = shared
    while fork and start and paths[0][start - 1]["step"] == fork["step"]:
        start -= 1
    ends = [path[start : most and shared + most] for path in paths]
    left, right = (Transcript(events, limit=limit) for events in ends)
    rows = aligned(*(events[shared - start :] for events in ends))
    parting = {call["id"] for call in first_difference(*map(deeds, ends))[1:] if call}
    faults = {}
    for side, path, total in zip("AB", paths, (a, b), strict=True):
        if total["score"] is None and (outcome := _errored_outcome(store, path)):
            faults[side] = Transcript([], limit=limit).entry(outcome)
            # A draw that broke off before it acted chose nothing differently.
            if not any(event["kind"] == "action" for event in path[shared:]):
                parting.clear()
    first = next(
        (n for n, row in enumerate(rows) if {row.get("id_a"), row.get("id_b")} & parting), None
    )

    def events(row: Record) -> tuple[Json | None, Json | None]:
        return left.by_id.get(row.get("id_a")), right.by_id.get(row.get("id_b"))

    def weigh(row: Record) -> int:
        return left.weight([event for event in events(row) if event])

    shown = page_of(rows, _ROWS, page or 1, weigh=weigh, holding=None if page else first)
    pairs = []
    for place, row in enumerate(shown.items, shown.first - 1):
        one, other = events(row)
        entries = (
            left.entry(one, other) if one else None,
            right.entry(other, one) if other else None,
        )
        # Who acted differs, even where the action is the same.
        is_taken = row["change"] == "same" and any(takeover_of(e) for e in (one, other) if e)
        pairs.append(Pair("changed" if is_taken else row["change"], *entries, place == first))
    context = [left.entry(event) for event in paths[0][start:shared][-_CONTEXT:]]
    is_cut = shown.count > 1 or bool(most and max(map(len, paths)) > shared + most)
    return Sides(paths, fork, context, totals, shown, pairs, is_cut, faults)


def _errored_outcome(store: Store, path: list[Json]) -> Json | None:
    """Only of a continuation, since a report would read its run again for every comparison."""
    head = path[-1]
    if head["branch"] == path[0]["branch"]:
        return None
    outcome = outcome_at(head, store.events(head["branch"]))
    return outcome if outcome and outcome["score"] is None and fault_of(outcome) else None
