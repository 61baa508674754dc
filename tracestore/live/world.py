"""An environment in a workspace of its own: makes calls in it, or rebuilds it from the log."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tracestore.errors import TracestoreError, warn
from tracestore.live.arguments import read_call, schema_mistake
from tracestore.live.messages import text_of
from tracestore.live.noise import Noise
from tracestore.live.protocols import Call, Environment, Observation, SetupError
from tracestore.schema.kinds import Json
from tracestore.schema.rules import Progress


class MismatchError(TracestoreError):
    """The environment does not give what the log holds. `event` is the first that differs."""

    def __init__(self, event: Json, difference: str, texts: tuple[str, str] | None = None) -> None:
        super().__init__(event, difference)
        self.event, self.difference = event, difference
        self.texts = texts
        """The log's text and the replay's, where `difference` quotes them."""

    def __str__(self) -> str:
        event = self.event
        place = f"{event['kind']} of {event['branch']!r}, step {event.get('step', 0)}"
        return (
            f"the environment differs from the log at event {event.get('id', '')[:12]} ({place}): "
            f"{self.difference}. Use the environment, version and options that made the run. "
            "If this differs in every run, give a pattern for it to --ignore, or to `ignore`."
        )


class UserTurn(NamedTuple):
    said: str
    answer: str


class World:
    """A started environment, the calls it has run, and what it last answered."""

    def __init__(self, environment: Environment, task: str, workspace: Path) -> None:
        self.environment, self.task, self.workspace = environment, task, workspace
        self.opening = self.last = observed(environment.reset(task, workspace), "reset")
        self.tools: Sequence[Json] = list(getattr(environment, "tools", None) or ())
        self.calls: list[Call] = []
        self.pending: list[Call] = []
        """Calls that the log holds without a result."""
        self.history: list[Call | UserTurn] = []
        self.noisy = 0
        """How many results have differed from the log's by noise alone."""

    def run(self, call: Call) -> Observation:
        """A malformed call is the agent's mistake: it gets an error, and changes nothing."""
        self.calls.append(call)
        self.history.append(call)
        answer = attempt(self.environment, call, self.tools)
        if isinstance(answer, str):
            return Observation(answer, error=True, choices=self.last.choices)
        self.last = answer
        return self.last

    def user_turn(self, said: str, logged: str | None = None) -> Observation | None:
        """The user's answer to a reply without calls, if the environment has a user."""
        if not hasattr(self.environment, "user_turn"):
            return None
        answer = self.environment.user_turn(said, logged)
        if logged is not None:  # Asked again, a simulated user would say something else.
            given = answer if isinstance(answer, Observation) else Observation(logged)
            answer = replace(given, content=logged, done=given.done and given.content == logged)
        if answer is None:
            return None
        self.last = observed(answer, "user_turn")
        self.history.append(UserTurn(said, self.last.content))
        return self.last

    def score(self) -> float:
        score = self.environment.score()
        if not (hasattr(score, "__float__") and 0 <= score <= 1):
            raise SetupError(f"the environment's score() must lie from 0 to 1, not {score!r}.")
        return float(score)

    def follow(self, events: Iterable[Json], noise: Noise) -> None:
        """Runs a prefix's calls again, and checks each result against the log."""
        events = list(events)
        self._check_opening(events, noise)
        progress = Progress()
        calls: dict[int, Call] = {}
        said: str | None = None
        for event in events:
            kind = event["kind"]
            number = progress.advance(kind, event)
            if kind == "action":
                said = text_of(event.get("content"))
            elif kind == "call":
                calls[number], said = Call(event["tool"], event["args"], event["call_id"]), None
            elif kind == "patch":
                calls[number] = replace(calls[number], args=event["args"])
            elif kind == "observation" and number:
                self._check_result(event, self.run(calls[number]).content, noise)
            elif kind == "message" and event["role"] == "user" and said is not None:
                self.user_turn(said, text_of(event["content"]))
                said = None
        self.pending = [calls[call.number] for call in progress.pending]

    def opens_as(self, event: Json, noise: Noise) -> bool:
        """Whether the task opens as it did when `opening_meta` was recorded on this message."""
        now, meta = self.opening.content, event["meta"]
        masked = noise.mask(now)
        return (
            meta["opening"] == fingerprint(now)
            or meta.get("opening_masked") == fingerprint(masked)
            or noise.same(text_of(event["content"]), now)
            or ("" != masked != now and masked in noise.mask(text_of(event["content"])))
        )

    def opening_meta(self, noise: Noise) -> Json:
        """An agent may reword the opening, so a rebuild cannot always find it in the prompt."""
        text = self.opening.content
        masked = (
            {} if noise.mask(text) == text else {"opening_masked": fingerprint(noise.mask(text))}
        )
        return {"opening": fingerprint(text), **masked}

    def note_noise(self, logged: str, actual: str, noise: Noise) -> None:
        """Counts a result that passed its check, if it is not the log's byte for byte."""
        if logged != actual:
            self.noisy += 1
            noise.warn_of_days(logged, actual)

    def _check_result(self, event: Json, actual: str, noise: Noise) -> None:
        logged = text_of(event["content"])
        if not noise.same(logged, actual):
            was, now = noise.contrast(logged, actual)
            raise MismatchError(
                event, f"the log has {was!r} and the environment gave {now!r}", (was, now)
            )
        self.note_noise(logged, actual, noise)

    def _check_opening(self, events: Sequence[Json], noise: Noise) -> None:
        prompt = [e for e in events if e["kind"] == "message" and not e.get("step")]
        for event in prompt:
            if event.get("meta", {}).get("opening"):
                if not self.opens_as(event, noise):
                    raise MismatchError(event, f"it opens with {self.opening.content[:200]!r}")
                return
        shown = " ".join(w for e in prompt for w in noise.mask(text_of(e["content"])).split())
        if prompt and " ".join(noise.mask(self.opening.content).split()) not in shown:
            message = f"the prompt of task {self.task!r} does not quote the environment's opening"
            warn(message)


@contextmanager
def open_world(
    build: Callable[[], Environment], task: str, workspace: Path | None = None
) -> Iterator[World]:
    """Starts the task in this empty folder, or in a temporary one."""
    # With the usual name of a temporary folder, its path counts as noise in a result.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        environment = build()
        try:
            yield World(environment, task, workspace or Path(folder))
        finally:
            close(environment)


@contextmanager
def open_copy(
    build: Callable[[], Environment], task: str, history: Iterable[Call | UserTurn]
) -> Iterator[Environment]:
    """A private environment that has run the same calls, and heard the same user."""
    with open_world(build, task) as copy:
        for each in history:
            if isinstance(each, Call):
                copy.run(each)
            else:
                copy.user_turn(*each)
        yield copy.environment


def close(environment: Environment) -> None:
    getattr(environment, "close", lambda: None)()


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def attempt(environment: Environment, call: Call, tools: Sequence[Json]) -> Observation | str:
    """What the environment answers, or else what is wrong with the call."""
    readable = read_call(call, tools)
    if isinstance(readable, str):
        return readable
    try:
        answer = environment.step(readable)
    except Exception:
        # Checked only now, so that an environment may word its own refusals.
        if mistake := schema_mistake(readable, tools):
            return mistake
        raise
    return observed(answer, "step")


def observed(observation: object, method: str) -> Observation:
    if not isinstance(observation, Observation) or not isinstance(observation.content, str):
        raise SetupError(
            f"the environment's {method}() must return a tracestore.live.Observation "
            f"that holds text, not {observation!r:.80}."
        )
    return observation
