"""What a search asks."""

import math
from dataclasses import dataclass

from tracestore.errors import InputError
from tracestore.live.bisect.posterior import BUDGET, CONFIDENCE
from tracestore.live.steering.arms import check_delivery
from tracestore.schema.kinds import Json, succeeded


@dataclass(frozen=True)
class Question:
    """How a run is to be saved, what counts as saved, and when to stop asking."""

    steer: str | None = None
    arm: str | None = None
    target: float | None = None
    budget: int = BUDGET
    confidence: float = CONFIDENCE
    fresh: bool = False
    deliver: str | None = None

    def __post_init__(self) -> None:
        if self.steer is not None and self.arm is not None:
            raise InputError("give only one of steer and arm.")
        if self.steer is not None and not self.steer.strip():
            raise InputError("the steering message is empty. Leave it out for a bare rewind.")
        check_delivery(self.deliver, self.steer, self.arm)
        if self.target is not None and not math.isfinite(self.target):
            raise InputError(f"the target is a score that a run can reach, not {self.target}.")
        if self.budget < 1:
            raise InputError(f"the budget is a number of probes, 1 or more, not {self.budget}.")
        if not 0.5 <= self.confidence < 1:
            raise InputError(f"the confidence is at least 0.5 and below 1, not {self.confidence}.")

    def is_saved(self, outcome: Json) -> bool:
        return bool(succeeded(outcome) if self.target is None else outcome["score"] >= self.target)
