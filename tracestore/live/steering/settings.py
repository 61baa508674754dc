"""The tables of a steering study's configuration."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from tracestore.live.steering.episode import Signals
from tracestore.live.sweep.config import Table


class Runs(Table):
    """`[runs]`: the reference runs."""

    tasks: list[str] | None = None
    practice: list[str] | NonNegativeInt = 0
    """Tasks that only teach the memory. A number sets aside that many of the first tasks."""
    draws: PositiveInt = 1
    max_steps: PositiveInt = 30
    signals: Signals = "all"
    benchmark: str | None = None
    agent: str | None = None


class Continuations(Table):
    """`[continuations]`: the cells of the outcome table."""

    arms: list[str] = Field(default_factory=list)
    draws: PositiveInt | dict[str, PositiveInt] = 1
    """For each cell; or by arm, with one for those that are not named."""
    cells: Literal["all", "plan"] = "all"
    steps: list[NonNegativeInt] | None = None

    def draws_of(self, arm: str) -> int:
        return self.draws if isinstance(self.draws, int) else self.draws.get(arm, 1)


class Policy(Table):
    """`[policies.NAME]`: runs that a saved monitor steers."""

    monitor: str
    mode: Literal["online", "rollback"] | None = None
    times: PositiveInt = 1
