"""Store a file under new names or with its events rewritten, which gives them new IDs."""

import copy
from collections.abc import Callable
from typing import Any

from tracestore.schema.drafts import Draft, draft
from tracestore.schema.kinds import Json
from tracestore.schema.references import Place, check_name, looks_like_id
from tracestore.schema.transcript import Transcript
from tracestore.store.loading import Loader, NotYet
from tracestore.store.rows import Row
from tracestore.store.writing import Writer


class RenamingLoader(Loader):
    """Checks each line by its original ID, and maps references from original IDs to new ones."""

    def __init__(
        self, writer: Writer, prefix: str, rewrite: Callable[[Json], Json] | None, **options: Any
    ) -> None:
        if prefix:
            check_name(prefix)
        self.prefix, self._rewrite = prefix, rewrite
        super().__init__(writer, **options)
        self._draft = self._draft_changed
        self._renamed: dict[bytes, bytes] = {}
        self._original: dict[bytes, bytes] = {}

    def _draft_changed(self, event: Any) -> Draft:
        original = draft(event)
        changed = draft(self._rewrite(event)) if self._rewrite else copy.copy(original)
        changed.branch, changed.original = self.prefix + original.branch, original
        return changed

    def _splice(self, transcript: Transcript) -> list[Json]:
        events = super()._splice(transcript)
        if fork := events[0].get("from"):  # It was found in the store, so it needs no mapping.
            self._renamed.setdefault(bytes.fromhex(fork), bytes.fromhex(fork))
        return events

    def _identify(self, event: Draft, parent: Row) -> bytes:
        original = event.original or event
        if "revision" in event.fields:
            original.set("revision", event.fields["revision"])
        if spawner := event.fields.get("spawned_by"):
            original.set("spawned_by", self._original_of(bytes.fromhex(spawner)).hex())
        old = super()._identify(original, parent._replace(id=self._original_of(parent.id)))
        new = event.id_under(parent.id)
        self._renamed[old], self._original[new] = new, old
        return new

    def _original_of(self, id: bytes) -> bytes:
        return self._original.get(id, id)

    def _locate(self, place: Place, call_itself: bool) -> tuple[Row, bool]:
        return super()._locate(place._replace(branch=self.prefix + place.branch), call_itself)

    def _find(self, reference: str) -> Row:
        if renamed := looks_like_id(reference) and self._renamed_id(reference.lower()):
            return super()._find(renamed.hex())
        row = super()._find(reference)
        # The store holds the original, but a renamed copy from later in the file would come first.
        name = self.writer.line_of(row.branch).name
        copy_may_come = not self._ended or self.prefix + name in self._waiting
        if copy_may_come and not self._last_try:
            raise NotYet
        return row

    def _renamed_id(self, start: str) -> bytes | None:
        if len(start) == 64:
            return self._renamed.get(bytes.fromhex(start))
        found = [new for old, new in self._renamed.items() if old.hex().startswith(start)]
        return found[0] if len(found) == 1 else None
