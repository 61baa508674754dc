"""Events and prefixes."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tracestore.api.base import StoreBase
from tracestore.schema.kinds import CODES
from tracestore.store.resolving import require_line, resolve

if TYPE_CHECKING:
    from tracestore.query.replay import Replay


class Reading(StoreBase):
    def resolve(self, ref: str) -> str:
        """The full ID of the event that a reference names."""
        with self._reader() as reader:
            return resolve(reader, ref).id.hex()

    def show(self, ref: str) -> dict[str, Any]:
        """One event: `id`, `parent`, `branch`, `kind`, `step` and its own fields."""
        with self._reader() as reader:
            return reader.events([resolve(reader, ref)])[0]

    def log(self, ref: str) -> list[dict[str, Any]]:
        """The prefix of an event, root first."""
        with self._reader() as reader:
            return reader.log(resolve(reader, ref))

    def replay(self, ref: str) -> "Replay":
        """The prefix of an event, ready to be given to a model."""
        from tracestore.query.replay import Replay

        return Replay(self.log(ref))

    def events(self, branch: str) -> list[dict[str, Any]]:
        """A branch's own events, then its outcomes and the annotations on those events."""
        with self._reader() as reader:
            number = require_line(reader, branch).state.branch
            own = reader.select("branch = ? AND depth IS NOT NULL ORDER BY depth", number)
            notes = reader.select(
                "depth IS NULL AND parent IN (SELECT position FROM log WHERE branch = ?) "
                f"AND kind IN ({CODES['outcome']}, {CODES['annotation']})",
                number,
            )
            return reader.events(own + sorted(notes))

    def follow(
        self,
        branch: str | None = None,
        *,
        after: str | None = None,
        interval: float = 0.2,
        idle: float | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Every event, or a branch's prefix and all that is written on it, now and as it arrives.

        Events come once each, in the order of their commits. To resume, give the last one's ID as
        `after`. It looks every `interval` seconds, and ends only after `idle` seconds of quiet.
        """
        from tracestore.store.following import Follower

        with self._reader() as reader:
            position = 0 if after is None else resolve(reader, after).position
            follower = Follower(reader, branch, position)

        def arrivals() -> Iterator[dict[str, Any]]:
            last = time.monotonic()
            while True:
                with self._reader() as reader:
                    events = reader.events(follower.advance(reader))
                yield from events  # Outside the snapshot, which a slow consumer would keep open.
                if events:
                    last = time.monotonic()
                elif idle is not None and time.monotonic() - last >= idle:
                    return
                else:
                    time.sleep(interval)

        return arrivals()
