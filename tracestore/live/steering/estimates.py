"""The tokens that a steering study's branches will take, by what they are spent on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tracestore.live.cache import tokens
from tracestore.live.guesses import LINKED, Guesses, tokens_of
from tracestore.live.protocols import Takeover
from tracestore.live.steering.arms import Arm
from tracestore.live.steering.mechanisms import Placebo, Reflection, Rewind
from tracestore.live.steering.subject import Runs
from tracestore.schema.kinds import Json

STEPS = ""
"""Stands for the agent's own steps and self-evaluations, where tokens are counted by model."""

_REQUESTS = {Rewind: 0, Placebo: 0, Reflection: 2}  # Any other mechanism is taken to make one.
_GUESSED_SKEW = 1.25  # It holds if the standard deviation of runs' lengths is half of their mean.


@dataclass(frozen=True)
class Estimates:
    """Its methods give tokens under `STEPS`, `LINKED`, and the name of each model that advises."""

    steps: int
    skew: float
    """Long runs have more cells, so a cell's run is on average this many times the mean length."""
    request: float
    linked: float
    """The tokens of other conversations, for each step."""
    requests_per_step: int

    @classmethod
    def of(
        cls, finished: Sequence[Json], linked: Sequence[Json], runs: Runs, guesses: Guesses
    ) -> "Estimates":
        """From the rows of the finished reference runs and their linked runs, if there are any."""
        per_step = 3 if runs.signals == "all" else 1
        lengths, request = [row["steps"] for row in finished], tokens(guesses.usage)
        if not (steps := sum(lengths)):
            skew = _GUESSED_SKEW if guesses.steps else 1
            return cls(
                guesses.steps or runs.max_steps, skew, request, guesses.linked_tokens, per_step
            )
        return cls(
            round(steps / len(lengths)),
            sum(n * n for n in lengths) * len(lengths) / steps**2,
            tokens_of(finished) / steps or request,
            tokens_of(linked) / steps,
            per_step,
        )

    def run(self) -> Counter[str]:
        return self._stretch(self.steps, self.requests_per_step)

    def steered_run(self) -> Counter[str]:
        """It pays only for what follows its steering."""
        spent = self._stretch(self.steps / 2, self.requests_per_step)
        return spent + Counter({STEPS: round(self.request)})

    def cell(self, step: int, arm: Arm, length: int | None) -> Counter[str]:
        """A continuation lasts as long as its run did on average, if that `length` is known."""
        left = length - step if length else (self.steps - step) * self.skew
        own = max(1, left) - isinstance(arm.mechanism, Takeover)
        asked = _REQUESTS.get(type(arm.mechanism), 1) * self.request
        return self._stretch(own, 1) + Counter({arm.model or "agent": round(asked)})

    def _stretch(self, steps: float, requests: int) -> Counter[str]:
        own, linked = steps * requests * self.request, steps * self.linked
        return Counter({STEPS: round(own), LINKED: round(linked)})
