"""Whole attempts at a task: the runs that no other run started."""

from collections.abc import Iterable

from tracestore.errors import InputError, warn
from tracestore.query.arrow import Kind
from tracestore.query.dialects import Dialect
from tracestore.query.labels import Wanted, having_labels, label_names, label_values
from tracestore.query.records import Record
from tracestore.query.select import conditions
from tracestore.query.snapshot import Snapshot
from tracestore.query.views.branches import IS_RUN
from tracestore.text import counted, nearest

TASK = ("benchmark", "task", "variant")
"""Attempts are at the same task if these are equal."""


def _is_attempt(d: Dialect) -> str:
    """A sub-agent names the call that started it, or where its log lacks that, only the run."""
    host = d.text(d.payload("opening.meta"), "parent_run")
    return f"""{IS_RUN} AND NOT EXISTS (SELECT 1 FROM log opening
        WHERE opening.position = branches.position AND (opening.fields LIKE '%"spawned_by":%'
        OR (opening.meta <> 0 AND {host} IS NOT NULL)))"""


def read_attempts(
    snapshot: Snapshot, where: str | None, columns: Iterable[str], labels: Wanted | None = None
) -> list[Record]:
    """Rows of `branches`, by name. A column that it lacks is a label, as is `label.NAME`."""
    view, wanted = snapshot.views["branches"], list(dict.fromkeys(["branch", *columns]))
    condition = conditions(where, _is_attempt(snapshot.dialect), having_labels(snapshot, labels))
    own = [name for name in wanted if name in view.columns]
    rows = snapshot.records(snapshot.select("branches", condition, columns=own, order="branch"))
    for name in wanted:
        if view.kinds.get(name) == "boolean":  # SQLite gives 0 and 1.
            for row in rows:
                row[name] = None if row[name] is None else bool(row[name])
        elif name not in own:
            if not (values := label_values(snapshot, name.removeprefix("label."))):
                known = [*label_names(snapshot), *view.columns]
                raise InputError(f"there is no column or label {name!r}. {nearest(name, known)}")
            for row in rows:
                row[name] = values.get(row["branch"])
    return rows


def split_columns(snapshot: Snapshot, listed: str | None, taken: Iterable[str]) -> dict[str, Kind]:
    """The columns and labels in a list such as `agent,cause`, none of which may be `taken`."""
    kinds = snapshot.views["branches"].kinds
    names = [name.strip() for name in (listed or "").split(",") if name.strip()]
    if clash := [name for name in names if name in taken]:
        raise InputError(
            f"the result has a column {clash[0]} of its own, so it cannot be split by that. "
            f"For a label of that name, write label.{clash[0]}."
        )
    return {name: kinds.get(name, "text") for name in names}


def warn_of_inferred_forks(snapshot: Snapshot, where: str | None) -> None:
    """They were whole transcripts in their logs, so a reader would expect them to count."""
    query = f"SELECT count(*) AS forks FROM branches WHERE {conditions(where, 'inferred')}"
    if count := snapshot.records(query)[0]["forks"]:
        warn(
            f"left out {counted(count, 'transcript')} that became continuations. If they are "
            "attempts of their own, ingest them without --infer-forks."
        )
