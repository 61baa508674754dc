"""Runs one process of an agent behind its proxy: from the start, or on from an event."""

import math
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar

from tracestore.live.protocols import ContextOverflowError, InfrastructureError
from tracestore.live.proxy.advice import Step
from tracestore.live.proxy.checks import Checks, DivergenceError, Unconfirmed
from tracestore.live.proxy.dialogue import Dialogue
from tracestore.live.proxy.exchanges import Exchange
from tracestore.live.proxy.handles import Handles
from tracestore.live.proxy.harness import Harness
from tracestore.live.proxy.process import Process, environment
from tracestore.live.proxy.prompts import Prompt
from tracestore.live.proxy.recording import Recording
from tracestore.live.proxy.relay import Relay
from tracestore.live.proxy.script import Script, read_script
from tracestore.live.proxy.server import new_key, serve
from tracestore.live.proxy.spending import Spending
from tracestore.live.proxy.view import WorkspaceView
from tracestore.live.proxy.workspace import Workspace, copy, open_workspace
from tracestore.live.session import Session, Stopped
from tracestore.live.steering.arms import Arm
from tracestore.messages.fields import present
from tracestore.schema.kinds import Json

if TYPE_CHECKING:
    from tracestore.live.store import Store

__all__ = ["Replayed", "Step", "replay_episode", "run_episode"]

_MOST_REPLAYS = 8
_T = TypeVar("_T")


@dataclass(frozen=True)
class Replayed:
    """A replay in which all was equal."""

    steps: int
    requests: int
    """Those of all conversations that were answered from the log."""
    noisy: int
    """How many texts differed by noise alone."""
    score: float | None = None
    """If the agent ran to its end, and was scored."""


def run_episode(
    harness: Harness,
    session: Session,
    *,
    mechanism: Arm | None = None,
    model: str | None = None,
    watch: Callable[[Step], None] | None = None,
    need_score: bool = True,
    cached: bool = True,
    protect: Callable[[Recording], None] | None = None,
    logprobs: bool = True,
) -> float | None:
    """Adds a branch's events, linked runs and outcome to the session, and returns its score.

    The session's opening event says whether to record or to continue; without one, its branch is
    open in the store. An errored draw raises, and leaves in the session what was recorded.
    `cached` charges the requests to the session's study. `protect` is shown the recording before
    anything enters it. Log-probabilities are most of a step's size, so turn `logprobs` off where
    no monitor will read them.
    """
    opening = session.events[:1]
    script = None
    if not opening or opening[0]["kind"] != "run":
        script = read_script(session.store, opening[0]["from"] if opening else session.branch)
        if model is None and script.last and script.last.asked_for:
            model = (script.last.request or {}).get("model")

    def attempt() -> float | None:
        recording = Recording(session.branch, opening, main=harness.main)
        if script:
            recording.prefix, recording.known = script.prefix, script.known
            recording.lacking, recording.earlier = script.lacking, script.served
        task = (script.prefix if script else opening)[0]["task"]
        try:
            with _start(harness, session.store, task, script, recording, model, False) as episode:
                if protect:
                    protect(recording)
                spending = Spending(session) if cached else None
                episode.attach(session, mechanism, watch, spending, logprobs)
                outcome = episode.play(session.models.stop, need_score)
        finally:
            session.events[:] = recording.events()
        session.record("outcome", **outcome, usage=session.bill())["score"] = outcome.get("score")
        return outcome.get("score")

    return _until_sure(attempt)


def replay_episode(
    harness: Harness, store: "Store", script: Script, keep: Path | None = None
) -> Replayed:
    """Runs the agent to the end of a script, and asks no model."""

    def attempt() -> Replayed:
        task = script.prefix[0]["task"]
        with _start(harness, store, task, script, Recording("", []), None, True) as episode:
            return episode.replay(keep)

    return _until_sure(attempt)


def _until_sure(attempt: Callable[[], _T]) -> _T:
    for _ in range(_MOST_REPLAYS - 1):
        with suppress(Unconfirmed):
            return attempt()
    return attempt()


@contextmanager
def _start(
    harness: Harness,
    store: "Store",
    task: str,
    script: Script | None,
    recording: Recording,
    model: str | None,
    is_offline: bool,
) -> Iterator["_Episode"]:
    path = store.eventlog.database.path
    with ExitStack() as stack:
        workspace = stack.enter_context(open_workspace(harness.workspace, path and Path(path)))
        folders = [str(each) for each in (workspace.folder, workspace.home) if each]
        command = list(map(harness.keys.hide, harness.command))
        recording.about = {"command": command, "folders": folders}
        handles = Handles()
        for logged, live in zip(script.folders if script else (), folders, strict=False):
            handles.move(logged, live)
        checks = Checks(harness.samples, handles, is_fresh=harness.workspace is not None)
        dialogue = Dialogue(recording, script, checks, handles, is_offline=is_offline, model=model)
        dialogue.prices = harness.prices
        yield _Episode(harness, task, script, workspace, dialogue, checks, model, stack)


class _Episode:
    def __init__(
        self,
        harness: Harness,
        task: str,
        script: Script | None,
        workspace: Workspace,
        dialogue: Dialogue,
        checks: Checks,
        model: str | None,
        stack: ExitStack,
    ) -> None:
        self._harness, self._task, self._script, self._workspace = harness, task, script, workspace
        self._dialogue, self._checks, self._model = dialogue, checks, model
        self._ended, key = threading.Event(), new_key()
        self._relay = Relay(dialogue, [key, *harness.keys.secrets], self._ended)
        self._address = stack.enter_context(serve(key, self._relay, self._relay.upstream.close))
        self._variables = environment(harness.keys, workspace, task, self._address, key)
        self._output = stack.enter_context(tempfile.TemporaryFile()) if harness.quiet else None  # noqa: SIM115
        self._watch_last: Callable[[Exchange], None] | None = None

    def attach(
        self,
        session: Session,
        mechanism: Arm | None,
        watch: Callable[[Step], None] | None,
        spending: Spending | None,
        logprobs: bool,
    ) -> None:
        dialogue, template = self._dialogue, self._harness.workspace
        view = WorkspaceView(self._task, template and self._workspace.real_folder, template)
        self._relay.spending, self._relay.upstream.logprobs = spending, logprobs

        def step(exchange: Exchange | None, prompt: Prompt, last: bool = False) -> Step:
            return Step(session, dialogue, view, exchange, prompt, self._model, last)

        if mechanism:
            dialogue.at_fork = lambda *where: step(*where).steer(mechanism)
        if watch:
            dialogue.after_step = lambda *where: watch(step(*where))
            self._watch_last = lambda last: watch(step(last, dialogue.prompts[last], True))

    def play(self, stop: threading.Event, need_score: bool) -> Json:
        """The fields of the outcome."""
        dialogue, script, overflowed = self._dialogue, self._script, False
        try:
            status: int | None = self._run_agent(stop)
            self._check_fork(
                status, may_end=bool(script and script.pending and not dialogue.at_fork)
            )
            self._relay.check_faults(status)
        except ContextOverflowError:
            status, overflowed = None, True
        delivery = dialogue.delivery()
        added = len(dialogue.recording.steerings)
        if script and script.steerings and script.steerings[-1].follows is script.last:
            added += 1
        if added and not overflowed and not delivery[-added]["carried"]:
            problem = f"the steering after step {delivery[-added]['step']} never reached the model."
            raise InfrastructureError(problem + self._tail())
        if not overflowed and (lost := dialogue.lost_takeover()):
            raise InfrastructureError(
                f"the agent dropped the reply of the model that took over step {lost}. "
                f"If it stopped waiting, raise its time-out.{self._tail()}"
            )
        leader = dialogue.recording.leader()
        if self._watch_last and leader and dialogue.watcher(leader):
            self._watch_last(leader)
        score = self._score(stop)
        if score is None and need_score:
            raise InfrastructureError(
                f"there is no score: the command ended with status {status}, and wrote none to "
                f"$TRACESTORE_RESULT. Have it write one, or give --score.{self._tail()}"
            )
        ending = "context_overflow" if overflowed else "unscored" if score is None else "done"
        meta = present({"exit_status": status, "steering": delivery or None})
        return {"score": score, "status": ending, "meta": meta or None}

    def replay(self, keep: Path | None) -> Replayed:
        script, playback, never = self._script, self._dialogue.playback, threading.Event()
        assert script
        assert playback
        status = self._run_agent(never)
        self._check_fork(status, may_end=script.upcoming is None)
        if keep:
            copy(self._workspace.real_folder, keep)
        has_ended = script.is_whole and not self._dialogue.has_arrived
        score = self._score(never) if has_ended else None
        return Replayed(playback.step, len(playback.given), self._checks.noisy, score)

    def _run_agent(self, stop: threading.Event) -> int | None:
        command = self._harness.arguments(self._task, f"{self._address}/v1")
        return self._run(command, "the command", stop, self._output)

    def _run(
        self, command: Sequence[str], what: str, stop: threading.Event, output: IO[bytes] | None
    ) -> int | None:
        """The exit status, or None if a replay has stopped it at its event."""
        limit, relay = self._harness.timeout or math.inf, self._relay
        deadline = time.monotonic() + limit
        self._ended.clear()
        process = Process(
            command, self._workspace, self._variables, self._ended, output, self._output
        )
        try:
            while not self._ended.wait(min(0.1, max(0, deadline - time.monotonic()))):
                if stop.is_set():
                    raise Stopped("interrupted")
                if time.monotonic() >= deadline:
                    raise InfrastructureError(
                        f"{what} timed out after {limit:g} s, and was stopped. "
                        f"Raise --timeout.{self._tail()}"
                    )
            status = process.status
        finally:
            process.end(at_once=self._dialogue.has_arrived)
        if relay.failure:
            raise relay.failure
        if stop.is_set():  # Ctrl-C reaches the agent too, which must not then be scored.
            raise Stopped("interrupted")
        return status

    def _check_fork(self, status: int | None, may_end: bool) -> None:
        """`may_end` allows that the agent asks nothing after the script's last reply."""
        script, playback = self._script, self._dialogue.playback
        if not self._relay.requests:
            raise InfrastructureError(
                f"the command ended with status {status}, and never called the proxy. It must "
                "take its address from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or {base_url}, and its "
                f"key from OPENAI_API_KEY or ANTHROPIC_API_KEY.{self._tail()}"
            )
        if script is None or playback is None or playback.is_over:
            return
        if self._checks.doubt:
            raise self._checks.doubt
        if not (may_end and script.last in playback.given):
            wanted = script.last.step if script.last else 0
            raise DivergenceError(
                script.prefix[-1],
                f"never reached the request after step {wanted}: the command ended with status "
                f"{status} after step {playback.step}.{self._tail()}",
            )

    def _score(self, stop: threading.Event) -> float | None:
        result, command = self._workspace.real_result, self._harness.score
        if command:
            self._relay.is_scoring, self._relay.failure = True, None
            with tempfile.TemporaryFile() as printed:
                status = self._run(["sh", "-c", command], "the score command", stop, printed)
                text, source = _end_of(printed), f"{command!r} ended with status {status}, and"
            source += " its last line is"
        elif result.is_file():
            with result.open("rb") as file:
                text, source = _end_of(file), "$TRACESTORE_RESULT holds"
        else:
            return None
        line = self._harness.keys.hide(text).strip().rpartition("\n")[2].strip()
        with suppress(ValueError):
            if math.isfinite(score := float(line)):
                return score
        problem = f"there is no score: {source} {line[:200]!r}, which is not a number."
        raise InfrastructureError(problem + self._tail())

    def _tail(self) -> str:
        text = self._harness.keys.hide(_end_of(self._output)).strip()[-400:] if self._output else ""
        return f" Its output ends: {text}" if text else ""


def _end_of(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, 2) - 4096))
    return file.read().decode("utf-8-sig", errors="replace")
