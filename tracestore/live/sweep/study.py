"""What a kind of study gives the runner: the branches it wants, and how to make one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from tracestore.live.protocols import Json
from tracestore.live.session import Session

if TYPE_CHECKING:
    from tracestore import Store


@dataclass(frozen=True)
class Job:
    """One branch that should exist. It is plain data, because it may travel to another machine."""

    name: str
    """The branch's name, the same in every sweep. Attempts after an error get `~2`, `~3`, ..."""
    opening: Json
    """The `run` or `continuation` event, without `branch`. Empty if the branch is open."""
    spec: Json = field(default_factory=dict)
    """Whatever else the study needs in order to run it."""
    tokens: int = 0
    """An estimate, for the dry run."""


Done = Mapping[str, Json]
"""By job name, the row of `branches` of each job's scored attempt."""


class Study(Protocol):
    """Built from the configuration, once in each process. `run` is called from several threads."""

    @property
    def phases(self) -> Sequence[str]:
        """Their names, in order. A phase is listed only after those before it have run."""

    def jobs(self, phase: str, store: "Store", done: Done) -> Iterable[Job]:
        """All the jobs that can be named now. The runner skips those that are done."""

    def forecast(self, phase: str, store: "Store", done: Done) -> tuple[int, int]:
        """For the dry run: the jobs, and their tokens, that earlier phases have yet to reveal."""

    def check(self, events: Sequence[Json], spec: Json) -> None:
        """Refuses what `continue` asks for after this prefix, before a branch is opened."""

    def run(self, job: Job, session: Session) -> None:
        """Records what follows the opening, outcome included. An exception errors the draw."""
