"""ControlScope's accounting: what reviewers were allowed, what they chose, and what came of it."""

from collections import Counter
from itertools import zip_longest

import pyarrow as pa

from tracestore.errors import InputError
from tracestore.query import arrow
from tracestore.query.records import Record, grouped, total, values_of
from tracestore.query.snapshot import Snapshot
from tracestore.query.views.events import was_constrained
from tracestore.schema.kinds import CODES, SCOPES

_COUNTS = "reviews kept fallbacks realized_arg realized_params realized_full"
_EDITS = "patches replacements completed superseded unfinished"
_BY_ARM = arrow.declare(
    "arm granted realized branches:integer scored:integer successes:integer "
    + "".join(f"{name}:integer " for name in _COUNTS.split())
    + "valid_rate:real "
    + "".join(f"{name}:integer " for name in _EDITS.split())
    + "stability:real calls:integer logical_tokens:integer actual_tokens:integer "
    "successes_within:integer constrained:integer"
)
_BY_FORK = arrow.declare(
    "parent task fork_event step:integer branch arm draw:integer granted selected "
    "success:boolean calls:integer available:boolean witness witness_scope witness_calls:integer "
    "gap:boolean"
)


def revisions(snapshot: Snapshot, where: str | None, within: int | None, forks: bool) -> pa.Table:
    if forks and within is not None:
        raise InputError("`within` counts per arm, so it does not go with `forks`.")
    return _by_fork(snapshot, where) if forks else _by_arm(snapshot, where, within)


def _by_arm(snapshot: Snapshot, where: str | None, within: int | None) -> pa.Table:
    if within is not None and within < 0:
        raise InputError(f"`within` is a number of calls, 0 or more, not {within}.")
    rows = []
    for (arm,), trials in grouped(_trials(snapshot, where), values_of("arm")).items():
        tally = sum((trial["tally"] for trial in trials), Counter[str]())
        solved = [trial for trial in trials if trial["success"]]
        row: Record = {name: tally[name] for name in f"{_COUNTS} {_EDITS}".split()}
        row["constrained"] = tally["constrained"] if tally["by_model"] else None
        row |= {"arm": arm, "branches": len(trials), "successes": len(solved)}
        row["scored"] = sum(trial["score"] is not None for trial in trials)
        for name in "granted", "realized":
            row[name] = max(filter(None, (t[name] for t in trials)), key=SCOPES.index, default=None)
        for name in "calls", "logical_tokens", "actual_tokens":
            row[name] = total(trial[name] for trial in trials)
        row["valid_rate"] = _share_without(tally["fallbacks"], tally["reviews"])
        row["stability"] = _share_without(tally["superseded"], tally["replacements"])
        if within is not None:
            row["successes_within"] = sum(trial["calls"] <= within for trial in solved)
        rows.append(row)
    call = f"revisions(where={where!r}, within={within!r})"
    return arrow.table(_BY_ARM, rows, snapshot.source(call))


def _by_fork(snapshot: Snapshot, where: str | None) -> pa.Table:
    """Each continuation, judged against the others at its fork point, whatever `where` keeps."""
    everything = _trials(snapshot, None)
    siblings = grouped(everything, values_of("fork_event"))
    rows = []
    for trial in _trials(snapshot, where) if where else everything:
        if trial["fork_event"]:
            rows.append(trial | _against(trial, siblings[trial["fork_event"],]))
    call = f"revisions(where={where!r}, forks=True)"
    return arrow.table(_BY_FORK, rows, snapshot.source(call))


def _against(trial: Record, siblings: list[Record]) -> Record:
    allowed = SCOPES.index(trial["granted"] or trial["selected"])
    witnesses = [s for s in siblings if s["success"] and SCOPES.index(s["selected"]) <= allowed]
    if not witnesses:
        return {}  # That nobody found a repair does not show that there is none.
    best = min(witnesses, key=lambda each: (each["calls"], SCOPES.index(each["selected"])))
    worse = not trial["success"] or trial["calls"] > best["calls"]
    return {
        "available": any(each["selected"] != "KEEP" for each in witnesses) or None,
        "witness": best["branch"],
        "witness_scope": best["selected"],
        "witness_calls": best["calls"],
        "gap": None if trial["success"] is None else worse,
    }


def _trials(snapshot: Snapshot, where: str | None) -> list[Record]:
    """The branches of every arm that reviews or edits, each with a tally of its own events."""
    fields = snapshot.dialect.fields("e")
    kinds = ", ".join(str(CODES[kind]) for kind in ("review", "patch", "replacement"))
    events = snapshot.records(
        f"""SELECT e.branch, b.arm, e.kind, e.step, b.steps,
        b.score IS NULL OR head.unsettled > 0 OR b.status LIKE '%budget%' AS interrupted,
        {snapshot.dialect.text(fields, "realized")} AS realized,
        {snapshot.dialect.text(fields, "status")} AS status,
        {was_constrained(snapshot.dialect)} AS constrained
        FROM the_log e JOIN the_branches b ON b.branch = e.branch
        JOIN log head ON head.position = b.head
        WHERE e.kind IN ({kinds}) AND NOT b.hidden ORDER BY e.position"""
    )
    own = grouped(events, values_of("branch"))
    arms = {event["arm"] for event in events if event["arm"]} | set(SCOPES)
    trials = []
    for trial in snapshot.records(snapshot.select("trials", where)):
        if trial["arm"] in arms or (trial["position"],) in own:
            tally = _tally(own.get((trial["position"],), []))
            by_hand = "FULL" if tally["replacements"] else SCOPES[min(tally["patches"], 2)]
            trials.append(trial | {"tally": tally, "selected": trial["realized"] or by_hand})
    return trials


def _tally(events: list[Record]) -> Counter[str]:
    tally: Counter[str] = Counter()
    for event in events:
        if event["kind"] == CODES["patch"]:
            tally["patches"] += 1
        elif event["kind"] == CODES["review"]:
            chosen = "kept" if event["realized"] == "KEEP" else f"realized_{event['realized']}"
            tally.update(["reviews", "fallbacks" if event["status"] else chosen.lower()])
            tally["by_model"] += event["constrained"] is not None
            tally["constrained"] += bool(event["constrained"])
    replacements = [event for event in events if event["kind"] == CODES["replacement"]]
    for event, following in zip_longest(replacements, replacements[1:]):
        # A review needs a pending call, so within one step it finds the program still running.
        if following and following["step"] == event["step"]:
            fate = "superseded"
        elif event["step"] < event["steps"] or not event["interrupted"]:
            fate = "completed"
        else:
            fate = "unfinished"
        tally.update(["replacements", fate])
    return tally


def _share_without(part: int, whole: int) -> float | None:
    return (whole - part) / whole if whole else None
