"""What a steering study needs from the agent that it studies, in tracestore's loop or its own."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from pydantic import NonNegativeInt, PositiveInt

from tracestore.live.config import Table
from tracestore.live.jobs import Spec
from tracestore.live.protocols import State
from tracestore.live.session import Session
from tracestore.live.steering.arms import Arm
from tracestore.live.steering.episode import Signals
from tracestore.live.steering.policy import Steerer
from tracestore.schema.kinds import Json

if TYPE_CHECKING:
    from tracestore.live.store import Store

TABLES = ("runs", "continuations", "mechanisms", "policies", "estimate")
"""Every steering study may have these, beside the tables that describe its agent."""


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
    where: str | None = None
    """With a harness: a condition that picks stored runs, in place of `tasks`."""


class Subject(Protocol):
    """An agent with its tasks. Its episodes are played from several threads."""

    @property
    def runs(self) -> Runs: ...

    @property
    def identity(self) -> Json:
        """What a study's continuations must agree on, beside their mechanism and its model."""

    def tasks(self) -> list[str]:
        """The tasks to run, with those that `practice` may count off."""

    def stored(self, store: "Store") -> list[Json] | None:
        """The rows of `branches` of the runs to continue, unless the study records its own."""

    def opening(self, task: str) -> Json:
        """The `run` event."""

    def need_model(self, name: str, table: str, key: str) -> None:
        """Refuses a model that a mechanism could not ask."""

    def check(self, events: Sequence[Json], spec: Spec) -> None:
        """Refuses a prefix from which the agent could not take a step."""

    def check_policy(self, policy: Steerer, table: str) -> None:
        """Refuses a policy that cannot steer this agent."""

    def record(
        self, session: Session, signals: Signals, on_failure: Callable[[State], None] | None = None
    ) -> None:
        """Plays the run that the session opens. `on_failure` is shown how a failed one ended."""

    def go_on(self, session: Session, ref: str, mechanism: Arm | None) -> None:
        """Rebuilds the state at an event, steers, and plays on to the outcome."""

    def steer(self, session: Session, policy: Steerer, twin: str) -> None:
        """Plays a run under a policy. Until it is steered, it draws from its twin's stream."""
