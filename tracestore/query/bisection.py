"""What `bisect` leaves in the log: its finding about a run, and its probes."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from tracestore.query.records import Record
from tracestore.query.snapshot import Snapshot
from tracestore.schema.kinds import Json


class Bisection(BaseModel):
    """The lists go by step, from 0. A probe at a step continued the run after it."""

    finding: str
    probability: list[Annotated[float, Field(ge=0, le=1)]] = Field(min_length=1)
    probes: list[int]
    saved: list[int]
    search: int = 1
    """Its number among the run's bisections."""
    steer: str | None = None
    arm: str | None = None
    deliver: str | None = None
    target: float | None = None

    @property
    def step(self) -> int:
        """The one that most probably lost the run."""
        return self.probability.index(max(self.probability))


def bisection_of(notes: Iterable[Json]) -> Bisection | None:
    """The latest. A log may hold anything under the same name."""
    for note in reversed(list(notes)):
        detail, labels = (note.get("meta") or {}).get("bisect"), note.get("labels")
        if isinstance(detail, dict) and isinstance(labels, dict):
            try:
                found = Bisection.model_validate(detail | {"finding": labels.get("bisect")})
            except ValidationError:
                continue
            if len(found.probability) == len(found.probes) == len(found.saved):
                return found
    return None


def search_of(branch: Record, run: str | None = None) -> int | None:
    """Of which search of `run`, by default its parent, a branch is a probe. Its name tells."""
    own = branch["branch"].removeprefix(run or branch["parent"] or "")
    found = re.fullmatch(r"/bisect(\d{1,9})/\d+-\w+", own)
    return int(found[1]) if found and branch["arm"] is None else None


def probe_name(branch: Record) -> str | None:
    """By the number that `bisect` printed for it."""
    if (search := search_of(branch)) is None:
        return None
    return f"probe {branch['draw'] + 1}" + f" of search {search}" * (search > 1)


def probe_names(snapshot: Snapshot) -> set[str]:
    """Outcomes chose the steps of these branches, so training data omits them."""
    d = snapshot.dialect
    setup = d.text(d.payload("opening.meta"), "probe", "setup")
    condition = f"""parent IS NOT NULL AND arm IS NULL AND EXISTS (SELECT 1 FROM log opening
        WHERE opening.position = branches.position AND opening.meta <> 0 AND {setup} IS NOT NULL)"""
    rows = snapshot.records(snapshot.select("branches", condition, columns=["branch"]))
    return {row["branch"] for row in rows}
