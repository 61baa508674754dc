"""What a dry run takes a study to be like, until the log knows better."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pydantic import NonNegativeInt, PositiveInt

from tracestore.live.config import Config, Table
from tracestore.schema.kinds import Json
from tracestore.schema.references import ASIDE, owner_of

if TYPE_CHECKING:
    from tracestore.live.store import Store

LINKED = "/linked"
"""Stands for the models of a harness's linked runs, where tokens are counted by model."""


class Guesses(Table):
    """`[estimate]`. It changes no result, and only a dry run reads it."""

    steps: PositiveInt | None = None
    """The mean length of a run. Without it, every run is taken to last `max_steps`."""
    input_tokens: PositiveInt = 900
    cached_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 100
    linked_tokens: NonNegativeInt = 0
    """What a simulated user or a sub-agent uses, for each step of the agent."""
    cells: NonNegativeInt = 0
    """How many cells `vos plan` is going to choose."""
    tasks: PositiveInt | None = None
    """How many tasks the environment has, for use where it is not installed yet."""

    @classmethod
    def of(cls, config: Config) -> "Guesses":
        guesses = config.table("estimate", cls)
        if guesses.cached_tokens > guesses.input_tokens:
            problem = "cached_tokens are a part of input_tokens, and so cannot be more."
            raise config.error(problem, "estimate", "cached_tokens")
        return guesses

    @property
    def usage(self) -> Json:
        """That of one request of the agent."""
        return self.model_dump(include={"input_tokens", "cached_tokens", "output_tokens"})


def linked_runs(store: "Store", branches: Iterable[str]) -> list[Json]:
    """The rows of `branches` of the other conversations in these branches' episodes."""
    if not (owners := set(branches)):
        return []
    rows = store.branches(f"parent IS NULL AND branch LIKE '%{ASIDE}%'").to_pylist()
    return [row for row in rows if owner_of(row["branch"]) in owners]


def tokens_of(rows: Iterable[Json]) -> int:
    return sum((row["input_tokens"] or 0) + (row["output_tokens"] or 0) for row in rows)
