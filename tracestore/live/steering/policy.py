"""Closes the loop: a saved monitor steers a run, as it goes or by rolling it back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tracestore.live.session import Session
from tracestore.live.steering.arms import Arm
from tracestore.live.steering.episode import Episode, Setup, Signals
from tracestore.live.world import open_world
from tracestore.schema.kinds import Json
from tracestore.vos.signals import of_step

if TYPE_CHECKING:
    from tracestore.vos import Decision, Monitor


@dataclass(frozen=True)
class Steerer:
    """Until it first steers, a run draws what its unsteered twin drew, and so costs nothing."""

    signals: Signals
    monitor: "Monitor"
    mechanisms: Mapping[str, Arm]
    online: bool
    times: int

    def run(self, setup: Setup, task: str, session: Session, twin: str) -> None:
        stream, session.stream = session.stream, twin
        (self._online if self.online else self._rollback)(setup, task, session, stream)

    def _online(self, setup: Setup, task: str, session: Session, stream: str) -> None:
        with open_world(setup.environment, task) as world:
            episode = Episode(setup, world, session, self.signals)
            episode.begin()
            watch, left = self.monitor.watch(allow_missing=True), self.times
            while episode.status is None:
                episode.step()
                if episode.status is None and left:
                    decision = watch.step(self._signals(episode.measured[-1]))
                    if decision.steer:
                        session.stream, left = stream, left - 1
                        self._steer(episode, decision, self.times - left)
            episode.finish()

    def _rollback(self, setup: Setup, task: str, session: Session, stream: str) -> None:
        """The branch is the path that was kept. What was undone is billed to the next event."""
        marks: list[tuple[int, list[Json], list[Json]]] = []  # the state after each step
        decision = None
        for attempt in range(self.times + 1):
            with open_world(setup.environment, task) as world:
                episode = Episode(setup, world, session, self.signals)
                if decision is None:
                    episode.begin()
                else:
                    del marks[decision.step :]
                    length, messages, _ = marks[-1]
                    session.undo(length)
                    session.stream = f"{stream}/{attempt}"
                    episode.resume(session.events, messages)
                    self._steer(episode, decision, attempt)
                while episode.status is None:
                    episode.step()
                    if episode.steps > len(marks):
                        mark = len(session.events), list(episode.messages), episode.measured[-1]
                        marks.append(mark)
                steps = [self._signals(measured) for _, _, measured in marks]
                last = attempt == self.times or len(steps) < 2
                if last or not (decision := self.monitor.decide(steps, allow_missing=True)).steer:
                    episode.finish()
                    return

    def _signals(self, events: Sequence[Json]) -> dict[str, float]:
        return of_step(events, top_k=self.monitor.top_k)

    def _steer(self, episode: Episode, decision: "Decision", number: int) -> None:
        meta = {"mechanism": decision.arm, "value": decision.value, "number": number}
        episode.steer(self.mechanisms[str(decision.arm)], meta)
