"""The requests and replies of one process, which form a tree: each quotes the reply before it.

A conversation is a path in that tree. Several share a process where there are sub-agents,
summarisers or a simulated user.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tracestore.live.proxy.prompts import Prompt, Said, text_of
from tracestore.messages.conversation import SYSTEM_ROLES
from tracestore.messages.fields import event
from tracestore.schema.kinds import Json

_SUMMARY = 12
"""The fewest characters by which a new context is taken to repeat a reply."""


class Insertion(NamedTuple):
    """A steering message in one request."""

    place: int
    """Before which item it goes."""
    item: Json
    cut: int = 0
    """If not 0, it splits the message before that place, after this many characters."""
    inside: bool = False
    """If so, its text ends the tool result before that place, and no item is added."""


@dataclass(eq=False)
class Exchange:
    """One request, and its reply once that has come."""

    parent: "Exchange | None"
    inputs: list[Json]
    """The events between the parent's calls and this reply."""
    api: str = ""
    request: Json | None = None
    """As the model got it, less the steering. An imported log has none."""
    steering: list[Insertion] = field(default_factory=list)
    """The items that were put into the request."""
    asked_for: str | None = None
    """The model that the agent named, if another answered in its place."""
    has_tools: bool = False
    opening: int = 0
    """The same for all exchanges that start with one prompt. A compaction starts another."""
    after: int = 0
    """How many replies the process had been given when the request came."""
    waited: float = 0
    """The seconds that the agent took over it."""
    number: int = -1
    """The reply's place among all those of the process."""
    reply: Json | None = None
    outputs: list[Json] = field(default_factory=list)
    """The action and its calls."""
    step: int = field(init=False)

    def __post_init__(self) -> None:
        given = sum(each["kind"] == "action" for each in self.inputs)
        self.step = (self.parent.step if self.parent else 0) + given + 1

    def lineage(self) -> Iterator["Exchange"]:
        """Itself, its parent, and so on."""
        each: Exchange | None = self
        while each:
            yield each
            each = each.parent


class Place(NamedTuple):
    """Where a request stands in the tree."""

    parent: Exchange | None
    turn: int | None
    """The request's turn that quotes the parent. A request that starts anew has none."""
    opening: int


class Threads:
    """Finds the exchange that a request continues, among those that this process has seen."""

    def __init__(self) -> None:
        self._prompts: dict[Exchange, Prompt] = {}
        self._said: dict[Exchange, Said] = {}
        self._continued: set[Exchange | None] = set()

    def asked(self, exchange: Exchange, prompt: Prompt) -> None:
        self._prompts[exchange] = prompt

    def answered(self, exchange: Exchange) -> None:
        self._said[exchange] = Said.of(exchange.outputs)
        self._continued.add(exchange.parent)

    def locate(self, prompt: Prompt) -> Place:
        for number, turn in reversed(list(enumerate(prompt.turns))):
            sure = {each: n for each, said in self._said.items() if (n := turn.quotes(said))}
            if sure:
                best = max(sure.values())
                parent = self._likeliest([each for each in sure if sure[each] == best], prompt)
                return Place(parent, number, parent.opening)
        for each, earlier in reversed(self._prompts.items()):
            # The agent has thrown a reply away, and asks again.
            if not earlier.turns and prompt.texts[: len(earlier.texts)] == earlier.texts:
                return Place(each.parent, None, each.opening)
        return Place(self._rewritten(prompt), None, -len(self._prompts) - 1)

    def anchors(self, prompt: Prompt, place: Place) -> list[Exchange | None]:
        """For each of the prompt's runs of inputs, the exchange whose reply it follows."""
        found: list[Exchange | None] = [None] * len(prompt.inputs)
        if place.parent and place.turn is not None:
            latest: Exchange | None = place.parent
            for number in range(place.turn, -1, -1):
                turn, lineage = prompt.turns[number], latest.lineage() if latest else ()
                known = (each for each in lineage if each in self._said)
                if quoted := next((e for e in known if turn.quotes(self._said[e])), None):
                    found[number + 1], latest = quoted, quoted.parent
        return found

    def inputs(self, prompt: Prompt, place: Place) -> list[Json]:
        """The events that a request adds to its conversation."""
        events = prompt.events(place.turn)
        if place.parent is None:
            return events
        if place.turn is None:
            texts = [text_of(each) for each in events if each.get("role") not in SYSTEM_ROLES]
            added = self._added(place.parent, prompt)
            summary = event("compaction", content="\n\n".join(texts))
            events = [summary if added is None else event("message", role="user", content=added)]
        return _with_results(events, place.parent)

    def _likeliest(self, candidates: list[Exchange], prompt: Prompt) -> Exchange:
        """A model may say the same twice, so what came before decides."""
        if len(candidates) == 1:
            return candidates[0]
        texts = set(prompt.texts)

        def likeness(each: Exchange) -> tuple[int, bool, int]:
            earlier = set(self._prompts[each].texts)
            shared = len(earlier & texts)
            return 2 * shared - len(earlier), each not in self._continued, each.number

        return max(candidates, key=likeness)

    def _rewritten(self, prompt: Prompt) -> Exchange | None:
        """The exchange that a fresh context goes on from, by repeating or summarising it."""
        text, is_told = " ".join(" ".join(prompt.texts).split()), False
        for each, said in () if prompt.turns else reversed(self._said.items()):
            is_told = is_told or _is_repeated(each, said, text)
            earlier = self._prompts[each]
            if _is_same_agent(earlier, prompt):
                return each if is_told or self._added(each, prompt) is not None else None
        return None

    def _added(self, parent: Exchange, prompt: Prompt) -> str | None:
        """For an agent that keeps its whole history in one message: what follows the reply."""
        before, now = self._prompts[parent].texts[-1].rstrip(), prompt.texts[-1]
        reply = text_of(parent.outputs[0]).strip()
        if not (before and reply and now.startswith(before)):
            return None
        _, quoted, added = now[len(before) :].partition(reply)
        return added if quoted else None


def _is_same_agent(first: Prompt, second: Prompt) -> bool:
    """A system prompt may have a line or two that change."""
    old, new = (
        set("\n".join([p.system, *(i.text for i in p.items[:1] if i.is_system)]).split("\n")) - {""}
        for p in (first, second)
    )
    return first.tool_names == second.tool_names and len(old ^ new) <= len(old & new)


def _is_repeated(exchange: Exchange, said: Said, text: str) -> bool:
    """A harness may keep only a part of the summary that it asked for."""
    lines = (" ".join(line.split()) for line in text_of(exchange.outputs[0]).splitlines())
    found = sum(len(line) for line in lines if len(line) >= _SUMMARY and line in text)
    return 3 * found > len(said.text)


def _with_results(events: list[Json], parent: Exchange) -> list[Json]:
    """Some harnesses report their tools' results in a user's message, which then answers them."""
    calls = [each["call_id"] for each in parent.outputs if each["kind"] == "call"]
    if not (calls and events) or any(each["kind"] == "observation" for each in events):
        return events
    results = [event("observation", call_id=each, content="") for each in calls]
    if events[0]["kind"] != "message":
        return [*results, *events]
    results[-1]["content"] = events[0]["content"]
    return [*results, *events[1:]]
