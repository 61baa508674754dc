"""A file's events as the loader takes them, either read on demand or prepared by a worker."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeGuard

from tracestore.errors import InputError
from tracestore.ingest.io.source import Notes
from tracestore.ingest.logfile import LogFile
from tracestore.ingest.options import Options
from tracestore.ingest.rewriter import Rewriter
from tracestore.schema.drafts import Draft, draft
from tracestore.schema.kinds import NOTES, OPENINGS, Json
from tracestore.schema.transcript import Transcript

if TYPE_CHECKING:
    from tracestore.log.bulk import Entry
    from tracestore.log.writer import Writer

_LEFT_TO_THE_LOADER = OPENINGS | NOTES
_draft_values = attrgetter(*(field.name for field in fields(Draft)))


class Reading:
    """Runs the importer, and labels and redacts each event as it is asked for."""

    def __init__(self, file: LogFile, options: Options) -> None:
        self._file, self._options = file, options
        self._rewriter = Rewriter(options, file.format.name)
        self.keeps_originals = file.format.name == "native" and self._rewriter.is_needed
        """Native lines may carry IDs, which the store must check before they are rewritten."""
        self.links: list[Json] = []
        """Annotations on events that may lie in other files."""

    def entries(self, writer: "Writer | None" = None) -> Iterator["Entry"]:
        """Read from the top. Without a `writer`, nothing that the store holds is considered."""
        file = self._file
        rewriter = self._rewriter = Rewriter(self._options, file.format.name, writer)
        self.links.clear()
        if file.format.name == "native":
            for item in file.items():
                rewritten = rewriter.event(item) if rewriter.is_needed and _is_event(item) else None
                yield item, file.line, rewritten
            return
        for item in map(rewriter.item, file.items()):
            if isinstance(item, dict) and item.get("optional"):
                self.links.append(dict(item))
            yield item, file.line, None

    def prepare(self) -> "PreparedReading | None":
        """Read, check and hash the whole file now. None if that cannot be done without a store."""
        if self.keeps_originals:
            return None
        items = [(each, line) for item, line, _ in self.entries() for each in self._drafted(item)]
        if self.links or self._rewriter.masks_more or not items:
            return None
        file = self._file
        return PreparedReading(
            file.format.name, items, file.source.notes, self.masked, self.remarks()
        )

    @property
    def masked(self) -> int:
        return self._rewriter.masked

    def remarks(self) -> list[str]:
        """What to say if the file adds events."""
        return self._rewriter.remarks(self._file)

    def exposure(self) -> str | None:
        return self._rewriter.exposure()

    def _drafted(self, item: Any) -> Iterator[Any]:
        """Events as drafts, except for those that the loader looks into or renames."""
        options = self._options
        is_whole = type(item) is Transcript and item.parent is None and not options.infer_forks
        for event in item.events if is_whole else (item,):
            is_final = type(event) is dict and event.get("kind") not in _LEFT_TO_THE_LOADER
            yield _draft_values(draft(event)) if is_final and not options.prefix else event


@dataclass
class PreparedReading:
    """A finished `Reading`. A draft travels as a tuple, which is quicker to pickle."""

    format: str
    items: list[tuple[Any, int]]
    notes: Notes
    masked: int
    remarks_if_added: list[str]

    keeps_originals = False
    links = ()

    def entries(self, writer: "Writer") -> Iterator["Entry"]:
        for item, line in self.items:
            yield Draft(*item) if type(item) is tuple else item, line, None

    def remarks(self) -> list[str]:
        return self.remarks_if_added

    def exposure(self) -> None:
        return None


def _is_event(item: object) -> TypeGuard[Json]:
    """A line that the store will refuse must not count as labelled or redacted."""
    if not isinstance(item, dict):
        return False
    try:
        draft({key: value for key, value in item.items() if key != "optional"})
    except InputError:
        return False
    return True
