"""Labels on runs and steps, counted by their values."""

import json
from dataclasses import dataclass

from tracestore.api import Store
from tracestore.query.records import Record
from tracestore.query.select import conditions
from tracestore.query.snapshot import literal, open_snapshot
from tracestore.web.notices import notices
from tracestore.web.transcript import SUBAGENT

_FEW = 5
_SHOWN = f"label <> {literal(SUBAGENT)}"


@dataclass(frozen=True)
class Labels:
    on_branches: list[Record]
    """Rows of the view `labels`, with `cites` as a list."""
    on_steps: list[Record]
    """Rows of `step_labels`, less those that are about their whole branch too."""

    @property
    def names(self) -> list[str]:
        """Causes come first. Free text and labels with one value group nothing, and come last."""
        values: dict[str, list[str]] = {}
        for row in (*self.on_branches, *self.on_steps):
            values.setdefault(row["label"], []).append(row["value"])

        def rank(name: str) -> tuple[bool, float, str]:
            kinds = len(set(values[name]))
            return name != "cause", kinds / len(values[name]) if kinds > 1 else 1, name

        return sorted(values, key=rank)

    def is_free_text(self, name: str) -> bool:
        """Whether it has more than a few values, and none of them twice."""
        values = [row["value"] for row in self.named(name)]
        return len(set(values)) == len(values) > _FEW

    def named(self, name: str) -> list[Record]:
        return [row for row in (*self.on_branches, *self.on_steps) if row["label"] == name]


def all_labels(store: Store, where: str | None = None) -> Labels:
    with open_snapshot(store.eventlog) as snapshot:
        if not conditions(where):  # It may name a view of other events.
            snapshot.narrow_to_annotations()
        whole, steps = (
            snapshot.records(snapshot.select(view, conditions(where, _SHOWN)))
            for view in ("labels", "step_labels")
        )
    seen = {(row["id"], row["label"]) for row in whole}
    steps = [row for row in steps if (row["id"], row["label"]) not in seen]
    return Labels(list(map(_with_cites, whole)), steps)


def labels_of(store: Store, run: str, branch: str) -> list[Record]:
    with open_snapshot(store.eventlog, run=run) as snapshot:
        rows = snapshot.records(snapshot.select("labels", conditions(_SHOWN, branch=branch)))
    return list(map(_with_cites, rows))


def counts(store: Store, labels: Labels, name: str, where: str | None = None) -> list[Record]:
    """A row per value, the commonest first: `summary` for the runs, and counts of the rest."""
    rows: dict[str, Record] = {}
    for each in labels.named(name):
        row = rows.setdefault(each["value"], {"value": each["value"], "count": 0, "steps": 0})
        row["count"] += 1
        row["steps"] += "step" in each
    if (
        "," not in name
        and name == name.strip()
        and any("step" not in e for e in labels.named(name))
    ):
        with notices():
            for row in store.summary(where, by=f"label.{name}").to_pylist():
                if row[f"label.{name}"] in rows:
                    rows[row[f"label.{name}"]]["summary"] = row
    return sorted(rows.values(), key=lambda row: (-row["count"], row["value"]))


def _with_cites(row: Record) -> Record:
    try:
        cited = json.loads(row["cites"] or "[]")
    except ValueError:
        cited = None
    return row | {"cites": list(map(str, cited)) if isinstance(cited, list) else []}
