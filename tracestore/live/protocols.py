"""What an environment, a model, an agent and a mechanism must offer. Nothing here does any work."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from tracestore.errors import MissingExtraError, StoreError, TracestoreError
from tracestore.schema.kinds import Json

COMMAND = "command"
"""The tool of a command that was read from an action's text. Its `args` is the command."""


class InfrastructureError(TracestoreError):
    """A model or an environment broke. The draw is errored, not scored, and is tried again."""


class SetupError(TracestoreError):
    """No draw can work until the user acts, as with a refused key. It stops a sweep."""


class ContextOverflowError(TracestoreError):
    """The request does not fit the model. This is the agent's failure, so the run is scored."""


FATAL = (SetupError, MissingExtraError, StoreError)
"""These would fail every other draw as well, so they stop the sweep."""


@dataclass(frozen=True)
class Call:
    """A tool call, or with the tool `command` a text command."""

    tool: str
    args: str | Json
    call_id: str = ""
    meta: Json = field(default_factory=dict, compare=False, repr=False)
    """Goes to the `call` event. An endpoint keeps the call's signature here."""


@dataclass(frozen=True)
class Observation:
    """What an environment answers, at the start and after each call."""

    content: str
    done: bool = False
    error: bool = False
    choices: Sequence[str] = ()
    """The commands that are valid now, if the environment knows them."""


class Environment(Protocol):
    """One episode at a time. Equal calls after `reset` must give observations equal but for noise.

    Optional members: `tools` (OpenAI tool definitions; without them the agent writes commands),
    `probes` (calls that the critic may try on its copy), `group(task)`, `close()` and
    `user_turn(said, logged)`. That gives the `Observation` with which the user answers a reply
    without calls, or None to end. Before a fork, `logged` is the answer in the log, which stands.
    """

    def tasks(self) -> Iterable[str]:
        """The tasks that a sweep runs, unless its configuration lists them."""

    def reset(self, task: str, workspace: Path) -> Observation:
        """Starts the task. The workspace is an empty folder, removed afterwards."""

    def step(self, call: Call) -> Observation:
        """Runs a call. A bad call gives an observation; an exception means a crash."""

    def score(self) -> float:
        """The score so far, from 0 to 1."""


@dataclass(frozen=True)
class Request:
    """One request to a model. Every field enters the cache's key."""

    messages: Sequence[Json]
    tools: Sequence[Json] = ()
    max_tokens: int | None = None
    temperature: float | None = None
    stop: Sequence[str] = ()
    choices: Sequence[str] = ()
    """Replies to choose among. A model that cannot constrain its output ignores them."""
    prefill: str = ""
    """How the reply begins, before any choice. A model that cannot continue a reply ignores it."""
    logprobs: bool = False
    signals: bool = False
    """Asks for the signals of the reply's own tokens, as far as the model can give them."""
    seed: int | None = None
    """Set by the session from the draw, so that draws differ and each one repeats."""
    schema: Json | None = None
    """A JSON schema for the reply. Not every model can be held to it, so check what comes back."""
    schema_stated: bool = False
    """The messages already say what form the reply takes, so the schema is not added to them."""


@dataclass(frozen=True)
class Reply:
    """A model's answer. `usage`, `logprobs` and `signals` are as in the log's `action`."""

    content: str = ""
    calls: Sequence[Call] = ()
    reasoning: str | None = None
    model: str | None = None
    usage: Json = field(default_factory=dict)
    logprobs: list[Json] | None = None
    signals: dict[str, float] = field(default_factory=dict)
    cut_off: bool = False
    """Whether the token limit ended the reply before its answer was complete."""
    meta: Json = field(default_factory=dict)
    """Goes to the `action` event. An endpoint keeps its reasoning state here."""
    constrained: bool | None = None
    """Whether the decoder took the request's schema. A model that gives False warns of it too."""


class Model(Protocol):
    """Answers requests, possibly from several threads at once."""

    @property
    def identity(self) -> Mapping[str, Any]:
        """All that shapes a reply besides the request, with `model` as its name. Never a key."""

    def complete(self, request: Request) -> Reply:
        """Raises `ContextOverflowError`, `SetupError`, or anything else for a passing fault."""


class Ask(Protocol):
    """Sends a request to the model of this name, through the cache and within the budget."""

    def __call__(self, request: Request, model: str = "agent") -> Reply: ...


@dataclass(frozen=True)
class State:
    """An episode between two steps."""

    task: str
    step: int
    """How many steps are done."""
    messages: Sequence[Json]
    """What the agent has seen, as OpenAI chat messages."""
    tools: Sequence[Json]
    choices: Sequence[str]
    calls: Sequence[Call]
    """The calls made so far. Their `args` may be the model's own text, which need not be JSON."""
    ask: Ask
    """What is asked here is charged to the event that results."""
    copy: Callable[[], AbstractContextManager[Environment]]
    """Opens a private copy of the environment, rebuilt to this point.

    For a harness it has only `workspace`, the path of a private copy of the agent's files.
    """
    propose: Callable[[str], Reply]
    """What the agent would do next if it ran on the model of this name."""


class Agent(Protocol):
    """Takes one step at a time and keeps no state, so that it can go on from any prefix."""

    def prompt(self, opening: Observation) -> Sequence[Json]:
        """The system and user messages that start a run."""

    def act(self, state: State) -> Reply:
        """The next action. One without calls is a final answer, and ends the episode."""


@dataclass(frozen=True)
class Takeover:
    """The next action is the reply of the model of this name. Then the agent's own goes on.

    A mechanism may return one, and it is itself the mechanism that always does.
    """

    model: str = "stronger"

    def __call__(self, state: State) -> "Takeover":
        return self


class Mechanism(Protocol):
    """Steers an episode."""

    def __call__(self, state: State) -> str | Takeover | None:
        """The advice to give before the next action, a `Takeover`, or None to do nothing."""
