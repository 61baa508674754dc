"""For readers of logs that fork or grow: branches whose events can be referred to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tracestore.ingest.formats._fields import Json, event


@dataclass(slots=True)
class Trail:
    """A branch being written. It counts its events, so that later ones can refer to them."""

    name: str
    depth: int = 0

    @property
    def head(self) -> str:
        return self.at(self.depth)

    def at(self, depth: int) -> str:
        return f"{self.name}@e{depth}"

    def start(self, task: str | None = None, **fields: Any) -> Json:
        return event("run", branch=self.name, task=task or self.name, **fields)

    def add(self, events: Iterable[Json]) -> Iterator[Json]:
        for each in events:
            self.depth += 1
            yield {**each, "branch": self.name}

    def fork(self, depth: int, name: str, at: Any = None) -> tuple["Trail", Json]:
        """A new branch after the event at `depth`, and the event that opens it."""
        opening = event("continuation", branch=name, at=at) | {"from": self.at(depth)}
        return Trail(name, depth + 1), opening

    def note(self, record: Json, depth: int | None = None, **fields: Any) -> Json:
        """Keep a record that is no part of the conversation, without changing any other ID."""
        target = self.head if depth is None else self.at(depth)
        return event("annotation", branch=self.name, target=target, meta=record, **fields)


def branch_name(*parts: Any) -> str:
    """A name from a source's IDs, which may hold the `@` of references or blanks."""
    return "_".join(".".join(map(str, parts)).replace("@", "_").split())


def stamped(events: list[Json], at: Any) -> list[Json]:
    if at:
        for each in events:
            each["at"] = at
    return events
