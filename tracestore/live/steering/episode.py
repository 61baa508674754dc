"""An agent at work in an environment, recorded step by step."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from tracestore.errors import InputError
from tracestore.live.messages import assistant, history, is_command, user
from tracestore.live.models.answers import ask_for_text
from tracestore.live.noise import Noise
from tracestore.live.protocols import (
    Agent,
    Ask,
    Call,
    ContextOverflowError,
    Environment,
    Reply,
    Request,
    SetupError,
    State,
    Takeover,
)
from tracestore.live.session import Session
from tracestore.live.steering.arms import Arm
from tracestore.live.steering.self_evaluation import Lacking, self_evaluate
from tracestore.live.world import World, open_copy
from tracestore.messages import chat
from tracestore.messages.delivery import delivery_meta, is_in_result, last_result
from tracestore.schema.kinds import TAKEOVER, Json, takeover_of

Signals = Literal["all", "tokens", "none"]


@dataclass(frozen=True)
class Setup:
    """What every episode of a study shares. `max_steps` covers the whole path."""

    environment: Callable[[], Environment]
    agent: Agent
    max_steps: int
    noise: Noise = field(default_factory=Noise)
    lacking: Lacking = field(default_factory=Lacking)


class Episode:
    """`status` says why the episode ended, and is None until it has."""

    def __init__(self, setup: Setup, world: World, session: Session, signals: Signals) -> None:
        self._setup, self.world, self._session, self._signals = setup, world, session, signals
        self.messages: list[Json] = []
        self.steps = 0
        self.status: str | None = None
        self.measured: list[list[Json]] = []
        """For each step taken here, the events that hold its signals."""
        self.check_model: Callable[[str | None], None] = lambda name: None
        """Is given the name of the model that took each step."""
        self._prefix: Sequence[Json] = ()
        self._first = 0
        """The place of the session's first event after that prefix."""
        self._takeover: Json | None = None
        """If another model is to take the next step: that action's `meta.takeover`."""

    def begin(self) -> None:
        """Records the prompt."""
        if self.world.tools:
            self._session.events[0]["tools"] = list(self.world.tools)
        self.messages = list(self._setup.agent.prompt(self.world.opening))
        events = [self._session.record("message", **message) for message in self.messages]
        if events:
            events[-1]["meta"] = self.world.opening_meta(self._setup.noise)

    def resume(self, events: Sequence[Json], messages: Sequence[Json]) -> None:
        """Rebuilds the state after a prefix, and runs the calls that it left pending."""
        self.world.follow(events, self._setup.noise)
        self._prefix, self._first = list(events), len(self._session.events)
        self.messages = list(messages)
        self.steps = sum(event["kind"] == "action" for event in events)
        pending, self.world.pending = self.world.pending, []
        for call in pending:  # a repaired replay ends with stand-ins for the results to come
            if not is_command(call) and self.messages[-1]["role"] == "tool":
                self.messages.pop()
        self._run(pending)

    def state(self, ask: Ask | None = None) -> State:
        world, calls = self.world, tuple(self.world.calls)
        return State(
            world.task,
            self.steps,
            tuple(self.messages),
            world.tools,
            world.last.choices,
            calls,
            ask or self._session.ask,
            partial(open_copy, self._setup.environment, world.task, tuple(world.history)),
            lambda model: self._setup.agent.act(self.state(partial(self._ask_as, model))),
        )

    def steer(self, arm: Arm, meta: Json | None = None) -> None:
        try:
            advice = arm.advise(self.state())
        except ContextOverflowError:
            self.status = "context_overflow"
            return
        if isinstance(advice, Takeover):
            self._takeover = {"model": advice.model, **(meta or {})}
        elif advice:
            path = [*self._prefix, *self._session.events[self._first :]]
            meta = (meta or {}) | delivery_meta(arm.deliver, last_result(path) is not None)
            usage = self._session.bill()
            event = self._session.record("steering", content=advice, usage=usage, meta=meta or None)
            if is_in_result(event):
                self.messages = history([*path, event])
            else:
                self.messages.append(user(advice))

    def step(self) -> None:
        """One action and its calls."""
        takeover, self._takeover = self._takeover, None
        ask = partial(self._ask_as, takeover["model"]) if takeover else self._ask_measured
        try:
            reply = self._setup.agent.act(self.state(ask))
        except ContextOverflowError:
            self.status = "context_overflow"
            return
        if not isinstance(reply, Reply):
            raise SetupError(f"an agent's act() must return a Reply, not {reply!r:.80}.")
        if not takeover:
            self.check_model(reply.model)
        self.steps += 1
        first = len(self.world.calls) + 1
        calls = [replace(c, call_id=c.call_id or f"c{n}") for n, c in enumerate(reply.calls, first)]
        action = self._session.record(
            "action",
            content=reply.content or None,
            reasoning=reply.reasoning,
            model=reply.model,
            logprobs=reply.logprobs,
            signals=reply.signals or None,
            usage=self._session.bill(),
            at=time.time(),
            meta=reply.meta | ({TAKEOVER: takeover} if takeover else {}) or None,
        )
        for call in calls:
            fields = vars(call) | {"meta": call.meta or None}
            self._session.record("call", **fields, by="text" if is_command(call) else None)
        self.messages.append(assistant(replace(reply, calls=calls)))
        answered = not calls and not self._hear_user(reply.content)
        self._run(calls)
        if answered:
            self.status = "answered"
        self._measure(action)

    def play(self) -> None:
        while self.status is None:
            self.step()

    def finish(self) -> float:
        score = self.world.score()
        usage, meta = self._session.bill(), {"noisy": n} if (n := self.world.noisy) else None
        self._session.record("outcome", score=score, status=self.status, usage=usage, meta=meta)
        return score

    def _run(self, calls: Sequence[Call]) -> None:
        for call in calls:
            if self.world.last.done:  # left pending: nothing runs after the end
                break
            result = self.world.run(call)
            content, error = result.content, result.error or None
            self._session.record("observation", call_id=call.call_id, content=content, error=error)
            tool = chat.write_message("tool", content, call.call_id)
            self.messages.append(user(content) if is_command(call) else tool)
        if self.world.last.done:
            self.status = "done"
        elif self.steps >= self._setup.max_steps:
            self.status = "max_steps"

    def _hear_user(self, said: str) -> bool:
        if (turn := self.world.user_turn(said)) is not None:
            self._session.record("message", role="user", content=turn.content)
            self.messages.append(user(turn.content))
        return turn is not None

    def _measure(self, action: Json) -> None:
        self.measured.append([action])
        has_signals = action.get("logprobs") or action.get("signals")
        if self._signals != "none" and not (has_signals or takeover_of(action)):
            self._setup.lacking.note_logprobs(self._session.models["agent"])
        if self._signals == "all":
            signals = self_evaluate(self.state(), self._setup.lacking)
            target, usage = f"{self._session.branch}@{self.steps}", self._session.bill()
            note = self._session.record("annotation", target=target, signals=signals, usage=usage)
            self.measured[-1].append(note)

    def _ask_measured(self, request: Request, model: str = "agent") -> Reply:
        if self._signals != "none":
            request = replace(request, logprobs=True, signals=True)
        return self._session.ask(request, model)

    def _ask_as(self, other: str, request: Request, model: str = "agent") -> Reply:
        return ask_for_text(self._session.ask, request, other if model == "agent" else model)


def check_boundary(events: Sequence[Json]) -> None:
    """Refuses a prefix from which an agent could not go on."""
    last = next(event for event in reversed(events) if event["kind"] != "continuation")
    if last["kind"] == "run":
        raise InputError("that is before the prompt. Continue from BRANCH@0, which is after it.")
    if last["kind"] == "action":
        raise InputError(
            "that is a final answer, or an action before its calls. Continue from BRANCH@N, "
            "after step N, or from BRANCH@cN, before call N; a final answer needs steering."
        )
