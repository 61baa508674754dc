"""Putting mistakes right: hiding branches, and erasing secrets."""

import warnings
from contextlib import closing
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from tracestore.api.base import StoreBase
from tracestore.errors import InputError, TracestoreWarning
from tracestore.store.reading import Line, Reader
from tracestore.store.resolving import require_line, resolve

if TYPE_CHECKING:
    from tracestore.store.erasing import Payload


class Correcting(StoreBase):
    def retract(self, *branches: str, reason: str | None = None, undo: bool = False) -> int:
        """Hide branches and their descendants from every table, or with `undo` show them again.

        It appends an event and removes nothing. Returns how many branches went or came back.
        """
        from tracestore.schema.drafts import draft
        from tracestore.store.placing import Placer
        from tracestore.store.writing import Writer

        event = {"kind": "retraction", "at": _now(), "reason": reason, "undo": undo}
        count = "SELECT count(*) FROM branch_state WHERE hidden"
        with self._database.writing(create=False) as transaction:
            writer = Writer(transaction)
            (before,) = transaction.one(count)
            for name in branches:
                if bool(require_line(writer, name).state.retracted) == undo:
                    Placer(writer).place(draft({"branch": name, **event}))
            writer.flush()
            for name in branches if undo else ():
                _check_visible(writer, require_line(writer, name))
            return int(abs(transaction.one(count)[0] - before))

    def retractions(self) -> list[dict[str, Any]]:
        """The retractions that are in force, as events."""
        with self._reader() as reader:
            in_force = "position IN (SELECT retraction FROM branch_state WHERE retracted)"
            return reader.events(sorted(reader.select(in_force)))

    def erase(
        self,
        *refs: str,
        containing: str | None = None,
        part: Literal["body", "meta"] | None = None,
        reason: str | None = None,
        dry_run: bool = False,
    ) -> list[dict[str, str]]:
        """Remove payloads for good: those of some events, or all that contain a text.

        Equal payloads on other events go too, and are kept out from then on. IDs stay, and each
        removal is recorded. Returns the `id`, `branch`, `kind` and `part` of each.
        """
        from tracestore.store import erasing, finding
        from tracestore.store.writing import Writer

        if bool(refs) == (containing is not None) or containing == "":
            raise InputError("give either the events to erase or a text to erase by.")
        if part not in (None, *erasing.PARTS):
            raise InputError(f"an event has no part {part!r}. Choose body or meta.")
        with self._reader() as reader:
            if containing is None:
                found = finding.copies(reader, [resolve(reader, ref) for ref in refs], part)
            else:
                found = finding.containing(reader, containing, part)
            listed = [_described(reader, payload) for payload in found.payloads]
        for remark in found.remarks:
            warnings.warn(remark, TracestoreWarning, stacklevel=2)
        try:
            if not dry_run:
                with self._database.writing(create=False) as transaction:
                    writer, now = Writer(transaction), _now()
                    for payload in found.payloads:
                        erasing.record(writer, payload.row, payload.part, at=now, reason=reason)
                    writer.flush()
                    # With nothing left to erase, this still finishes a run that was cut short.
                    transaction.erased = bool(writer.erased)
        finally:  # Neither may keep the secret because the other failed.
            if part != "meta" and (news := self._erase_cached(containing, dry_run)):
                warnings.warn(news, TracestoreWarning, stacklevel=2)
        return listed

    def _erase_cached(self, text: str | None, dry_run: bool) -> str | None:
        """Take a text out of the sweeps' request cache, if there is one, and say what happened."""
        from tracestore.store.request_cache import RequestCache

        with closing(RequestCache(self._database)) as cache:
            if not cache.exists():
                return None
            if text is None:  # An event does not tell which part of it is the secret.
                return "a sweep's request cache may hold it too. To clear that, use --containing."
            count = cache.erase(text, dry_run=dry_run)
        verb = "would lose" if dry_run else "lost"
        return f"the request cache {verb} {count:,} of its replies too." if count else None


def _now() -> str:
    return datetime.now(UTC).isoformat()


def _check_visible(reader: Reader, line: Line) -> None:
    ancestor = line
    while ancestor.state.parent:
        ancestor = reader.line_of(ancestor.state.parent)
        if ancestor.state.retracted:
            raise InputError(
                f"{line.name!r} would stay hidden, since it descends from {ancestor.name!r}, "
                "which is retracted. Undo that too."
            )


def _described(reader: Reader, payload: "Payload") -> dict[str, str]:
    row = payload.row
    branch = reader.line_of(row.branch).name
    return {"id": row.id.hex(), "branch": branch, "kind": row.kind_name, "part": payload.part}
