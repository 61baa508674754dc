"""Hides branches from every table, and shows them again, by appending retractions."""

from collections.abc import Sequence
from datetime import UTC, datetime

from tracestore.errors import InputError
from tracestore.log.append import Placer
from tracestore.log.eventlog import EventLog
from tracestore.log.reader import OpenBranch, Reader
from tracestore.log.resolve import require_branch
from tracestore.schema.drafts import draft
from tracestore.schema.kinds import Json

_HIDDEN = "SELECT count(*) FROM branch_state WHERE hidden"


def retract(log: EventLog, names: Sequence[str], reason: str | None, undo: bool) -> int:
    """Return how many branches went or came back, descendants included."""
    now = datetime.now(UTC).isoformat()
    event = {"kind": "retraction", "at": now, "reason": reason, "undo": undo}
    with log.writer(create=False) as writer:
        (before,) = writer.transaction.one(_HIDDEN)
        for name in names:
            if bool(require_branch(writer, name).state.retracted) == undo:
                Placer(writer).place(draft({"branch": name, **event}))
        writer.flush()
        for name in names if undo else ():
            _check_visible(writer, require_branch(writer, name))
        return int(abs(writer.transaction.one(_HIDDEN)[0] - before))


def retractions(reader: Reader) -> list[Json]:
    in_force = "position IN (SELECT retraction FROM branch_state WHERE retracted)"
    return reader.events(sorted(reader.select(in_force)))


def hidden_names(reader: Reader) -> list[str]:
    """Of the retracted branches and their descendants. No new branch can have one of them."""
    query = "SELECT name FROM branch_state JOIN names USING (branch) WHERE hidden"
    return [name for (name,) in reader.transaction.rows(query)]


def _check_visible(reader: Reader, branch: OpenBranch) -> None:
    ancestor = branch
    while ancestor.state.parent:
        ancestor = reader.branch_at(ancestor.state.parent)
        if ancestor.state.retracted:
            raise InputError(
                f"{branch.name!r} would stay hidden, since it descends from {ancestor.name!r}, "
                "which is retracted. Undo that too."
            )
