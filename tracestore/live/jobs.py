"""What a kind of study gives the runner: its jobs, which are the branches that it wants.

A sweep recognises finished work by the branch's name. A name must therefore always stand for the
same settings, and a digest of them in the branch's first event checks that it does.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypedDict

from tracestore.errors import BadReferenceError, TracestoreError
from tracestore.live.changes import OPERATIONAL, changed_parts, how_to_waive
from tracestore.live.config import Config
from tracestore.live.protocols import Environment
from tracestore.live.session import Session, describe
from tracestore.live.world import close, fingerprint
from tracestore.log.retract import hidden_names
from tracestore.schema.kinds import Json

if TYPE_CHECKING:
    from tracestore.live.store import Store


class Spec(TypedDict, total=False):
    """How to run a job, beyond what its opening event says."""

    steer: str
    """The text of a steering message."""
    deliver: str
    """How the advice is to arrive, if not as the mechanism's table says."""
    mechanism: str
    """The mechanism or the reviewing arm that must be applied."""
    arm: str | None
    """The branch's arm, which is applied if the configuration describes it."""
    practice: bool
    """It is a practice run, whose failure is distilled into a note for `memory`."""
    stream: str
    """Jobs with the same stream share their answers to equal requests."""
    frozen: str
    """The branch whose recorded edits are made again."""


@dataclass(frozen=True)
class Job:
    """One branch that should exist. It is plain data, because it may travel to another machine."""

    name: str
    """The branch's name, the same in every sweep. Attempts after an error get `~2`, `~3`, ..."""
    opening: Json
    """The `run` or `continuation` event, without `branch`. Empty if the branch is open."""
    spec: Spec = field(default_factory=Spec)
    tokens: int = 0
    """An estimate, for the dry run."""
    retracted: int = 0
    """The number of its last retracted attempt, whose cached answers it must not get again."""

    @property
    def stream(self) -> str:
        return f"{self.name}~{self.retracted + 1}" if self.retracted else self.name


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

    def check(self, events: Sequence[Json], spec: Spec) -> None:
        """Refuses what `continue` asks for after this prefix, before a branch is opened."""

    def run(self, job: Job, session: Session) -> None:
        """Records what follows the opening, outcome included. An exception errors the draw."""


def escaped(name: str) -> str:
    """A task's name as part of a branch's."""
    return re.sub(r"[%@~#\x00-\x1f]", lambda match: f"%{ord(match[0]):02X}", name)


def progress_of(store: "Store") -> tuple[dict[str, Json], Counter[str]]:
    """By job name: the scored attempt's row, and the number of the last attempt."""
    done: dict[str, Json] = {}
    attempts = retracted_attempts(store)
    for row in store.branches().to_pylist():
        name, number = _attempt(row["branch"])
        attempts[name] = max(attempts[name], number)
        if row["score"] is not None:
            done.setdefault(name, row)
    return done, attempts


def retracted_attempts(store: "Store") -> Counter[str]:
    """By job name, the number of the last attempt that a retraction hides."""
    with store.eventlog.reader() as reader:
        return Counter(dict(sorted(map(_attempt, hidden_names(reader)))))


def _attempt(branch: str) -> tuple[str, int]:
    name, mark, number = branch.rpartition("~")
    return (name, int(number)) if mark and number.isdecimal() else (branch, 1)


def setup_digest(config: Config, *tables: str, **more: Any) -> str:
    """For an opening's `meta.setup`. A digest, since a user's own options might hold a secret."""
    options = [config.section(table).items() for table in tables]
    shaping = [{k: v for k, v in each if k not in OPERATIONAL} for each in options]
    return fingerprint(json.dumps([shaping, more], sort_keys=True, default=str))


def check_unchanged(
    config: Config, store: "Store", jobs: Iterable[Job], done: Done, what: str
) -> None:
    """Refuses to mix two protocols in one table. One finished job of each arm tells."""
    finished = {job.opening.get("arm"): job for job in jobs if job.name in done}
    for job in finished.values():
        branch = done[job.name]["branch"]
        logged, now = next(iter(store.events(branch))).get("meta", {}), job.opening["meta"]
        cure = "Undo the change, or give the arm or the study a new name."
        if logged.get("setup") != now["setup"]:
            problem = f"{branch!r} was recorded with another {what}. {cure}"
        elif parts := changed_parts(config, logged, now):
            waiver = how_to_waive(config, (now["parts"][part] for part in parts))
            problem = (
                f"{branch!r} was recorded with another {' and '.join(parts)}, in its code or its "
                f"options. {cure} {waiver}"
            )
        else:
            continue
        raise config.error(problem, "sweep", "name")


@contextmanager
def listing(config: Config) -> Iterator[Environment]:
    """An environment that runs no task. If it crashes, its table is blamed."""
    environment = config.build("environment", "environment")
    try:
        yield environment
    except TracestoreError:
        raise
    except Exception as error:
        problem = f"the environment cannot list its tasks: {describe(error)}"
        raise config.error(problem, "environment", "use") from error
    finally:
        close(environment)


def groups_of(environment: Environment, tasks: list[str]) -> dict[str, str | None]:
    group = getattr(environment, "group", lambda task: None)
    return {task: group(task) for task in tasks}


def exists(store: "Store", branch: str) -> bool:
    try:
        return bool(store.show(branch)["branch"] == branch)
    except BadReferenceError:
        return False
