"""The built-in ways to steer. What they ask of a model is charged to their steering event."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from tracestore.live.messages import assistant, call_text, text_of, user
from tracestore.live.models.answers import ask_for_text
from tracestore.live.protocols import Call, Environment, InfrastructureError, Request, State
from tracestore.live.world import attempt
from tracestore.messages import chat
from tracestore.schema.kinds import Json


class Rewind:
    """The control: the same prefix, and no message."""

    def __call__(self, state: State) -> None:
        return None


class Placebo:
    """The control for being spoken to: a message that says nothing about the task."""

    def __init__(
        self, message: Annotated[str, Field(pattern=r"\S")] = "This is an automatic message."
    ) -> None:
        self._message = message

    def __call__(self, state: State) -> str:
        return self._message


class Adviser:
    """A mechanism that has a model write its advice."""

    def __init__(
        self,
        model: str = "agent",
        max_tokens: Annotated[int, Field(ge=1)] = 200,
        temperature: Annotated[float, Field(ge=0)] | None = None,
        stop: Sequence[str] = (),
    ) -> None:
        self.model = model
        self._request = Request((), (), max_tokens, temperature, stop)

    def _write(self, state: State, turns: Sequence[Json], start: str) -> str:
        request = replace(self._request, messages=[*state.messages, *turns], prefill=start)
        reply = ask_for_text(state.ask, request, self.model)
        # Some models make calls although they were offered no tools.
        return reply.content.strip() or "; ".join(map(call_text, reply.calls))


class Reflection(Adviser):
    """The agent separates what it has confirmed from what it assumes."""

    def __call__(self, state: State) -> str:
        turns = [user("Pause. What have your observations confirmed?")]
        confirmed = self._write(state, turns, "So far I have")
        turns += [chat.write_message("assistant", confirmed), user("What are you only assuming?")]
        assumed = self._write(state, turns, "I assume that")
        return f"Confirmed: {confirmed}\nAssumed: {assumed}\nAct on what is confirmed."


class Critic(Adviser):
    """Inspects a private copy of the environment, then says what is wrong and what remains.

    It runs the environment's `probes`, or else calls its tools itself, for up to three turns.
    """

    def __call__(self, state: State) -> str:
        with state.copy() as copy:
            # A probe is the environment's own call, and need not be among the agent's tools.
            findings = [_inspect(copy, probe) for probe in getattr(copy, "probes", ())]
            findings = findings or self._explore(state, copy)
        evidence = "\n".join(["You are now a critic. The state is:", *findings])
        question = user(f"{evidence}\nWhat went wrong, and what remains to be done?")
        return f"A critic says: {self._write(state, [question], 'You still need to')}"

    def _explore(self, state: State, copy: Environment) -> list[str]:
        if not state.tools:
            return [f"Valid commands: {'; '.join(state.choices)}"] if state.choices else []
        findings: list[str] = []
        task = user("You are now a critic. Call tools to check the work so far, on a copy of it.")
        messages = [*state.messages, task]
        for _ in range(3):
            request = replace(self._request, messages=list(messages), tools=state.tools, stop=())
            reply = state.ask(request, self.model)
            if not reply.calls:
                break
            numbered = enumerate(reply.calls, len(findings))
            calls = [replace(call, call_id=call.call_id or f"critic{n}") for n, call in numbered]
            messages.append(assistant(replace(reply, calls=calls)))
            for call in calls:
                findings.append(_inspect(copy, call, state.tools))
                answer = chat.write_message("tool", findings[-1], call.call_id)
                messages.append(answer)
        return findings


class Stronger:
    """A stronger model takes the agent's place for one step, and its action is the advice."""

    def __init__(self, model: str = "stronger") -> None:
        self.model = model

    def __call__(self, state: State) -> str:
        reply = state.propose(self.model)
        return f"Do this next: {'; '.join(map(call_text, reply.calls)) or reply.content}"


def _inspect(copy: Environment, call: Call, tools: Sequence[Json] = ()) -> str:
    answer = attempt(copy, call, tools)
    return answer if isinstance(answer, str) else f"{call_text(call)}: {answer.content}"


_RECALLED = 2


@dataclass(frozen=True)
class Note:
    """A lesson, with the task and the situation that taught it."""

    task: str
    situation: str
    lesson: str


class Memory(Adviser):
    """Recalls the notes whose situations read most like this one, and advises from them."""

    _notes: Sequence[Note] = ()

    def distil(self, state: State) -> str:
        """The lesson of a failed practice run."""
        question = user("That attempt failed. What general lesson would help in other tasks?")
        return self._write(state, [question], "Next time,")

    def learn(self, notes: Sequence[Note]) -> None:
        self._notes = notes

    def __call__(self, state: State) -> str:
        recalled = "".join(f"- {lesson}\n" for lesson in self._recall(state))
        question = user(f"Notes from failed attempts:\n{recalled}What do they suggest here?")
        return f"Advice from past failures: {self._write(state, [question], 'You should')}"

    def _recall(self, state: State) -> list[str]:
        from sklearn.feature_extraction.text import TfidfVectorizer

        notes = [note for note in self._notes if note.task != state.task]
        if not notes:
            raise InfrastructureError(
                "memory has no notes, since no practice run failed. Add to `practice` in [runs]."
            )
        texts = [situation(state), *(f"{note.situation} {note.lesson}" for note in notes)]
        vectors = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+").fit_transform(texts)
        closeness = (vectors[1:] @ vectors[0].T).toarray().ravel()
        ranked = (notes[index].lesson for index in (-closeness).argsort(kind="stable"))
        return list(dict.fromkeys(ranked))[:_RECALLED]


def situation(state: State) -> str:
    """The task as it was set, and the latest exchange."""
    opening = [message for message in state.messages if message["role"] == "user"][:1]
    return " ".join(text_of(m.get("content"))[:1000] for m in [*opening, *state.messages[-2:]])
