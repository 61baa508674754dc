"""Turns an episode's exchanges into the events of its branch and of its linked runs.

Which conversation is the main one shows only at the end, so events are made then.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tracestore.live.proxy import deltas
from tracestore.live.proxy.exchanges import Exchange
from tracestore.live.proxy.prompts import text_of
from tracestore.live.proxy.steering import Steering
from tracestore.messages import anthropic, chat, responses
from tracestore.messages.fields import embedded_json, mapping, present
from tracestore.messages.wire import WIRES
from tracestore.schema.kinds import Json
from tracestore.schema.references import aside_name

_READ_RUN = {api.NAME: api.read_run for api in (chat, responses, anthropic)}
_OF_ONE_REQUEST = ("stream", "stream_options", "previous_response_id")


@dataclass
class Recording:
    """What an episode adds to `branch`, after the `prefix` that the store already has."""

    branch: str
    opening: list[Json]
    """The branch's first event, unless that too is in the store."""
    prefix: Sequence[Json] = ()
    earlier: Sequence[Exchange] = ()
    """The exchanges before the fork, in order."""
    known: Sequence[Json] = ()
    """The inputs after that step which the prefix holds."""
    lacking: Sequence[Json] = ()
    """Logged events that the prefix stops short of, although the next request rests on them."""
    main: str | None = None
    """A pattern that the main conversation's prompt matches."""
    about: Json = field(default_factory=dict)
    """The command and its folders."""
    journal: Callable[..., None] | None = None
    """Is told each call that changes the recording."""
    exchanges: list[Exchange] = field(default_factory=list)
    steerings: list[Steering] = field(default_factory=list)
    _notes: list[Json] = field(default_factory=list)
    _ranks: dict[Exchange | None, tuple[bool, bool, int]] = field(default_factory=dict)
    """For each exchange that may be on the branch: is it named, has it tools, how long is it?"""

    def ask(self, exchange: Exchange, may_lead: bool) -> None:
        """`may_lead` says that it could be the first of the branch's new steps."""
        self._tell("ask", exchange, may_lead)
        self.exchanges.append(exchange)
        if exchange.parent in self._ranks:
            named, has_tools, length = self._ranks[exchange.parent]
            self._ranks[exchange] = named, has_tools or exchange.has_tools, length + 1
        elif may_lead:
            named = bool(self.main and re.search(self.main, _prompt_text(exchange)))
            self._ranks[exchange] = named, exchange.has_tools, 1

    def answer(self, exchange: Exchange, number: int, reply: Json, outputs: list[Json]) -> None:
        self._tell("answer", exchange, number, reply, outputs)
        exchange.number, exchange.reply, exchange.outputs = number, reply, outputs

    def steer(self, steering: Steering) -> None:
        self._tell("steer", steering)
        self.steerings.append(steering)

    def note(self, annotation: Json) -> None:
        self._tell("note", annotation)
        self._notes.append(annotation)

    def leader(self) -> Exchange | None:
        """The latest step of the main conversation, which is the longest that has tools."""
        answered = (each for each in self._ranks if each and each.reply is not None)
        return max(answered, key=lambda e: (self._ranks[e], e.opening, e.number), default=None)

    def steps(self) -> list[Exchange]:
        """The exchanges of the branch. The last may lack its reply."""
        leader = self.leader()
        waiting = [
            each
            for each in self.exchanges
            if each.reply is None and each in self._ranks and leader in (None, each.parent)
        ]
        last = waiting[-1] if waiting else leader
        return [each for each in last.lineage() if each in self._ranks][::-1] if last else []

    def events(self) -> list[Json]:
        steps = self.steps()
        opening = [self._opened(each, steps) for each in self.opening]
        branch = _Branch(self.branch, self.prefix)
        branch.add(*opening, *map(_copied, self.lacking))
        hosts: list[tuple[int, list[tuple[int, Json]]]] = [(-1, [(max(0, branch.depth - 1), {})])]
        for exchange in steps:
            inputs = exchange.inputs if exchange is not steps[0] else self._new(exchange.inputs)
            branch.add(*_as_given(inputs))
            branch.add(*(s.event for s in self.steerings if s.follows is exchange.parent))
            if exchange.reply is not None:
                hosts.append((exchange.number, list(enumerate(exchange.outputs, branch.depth))))
                branch.add_reply(exchange)
        events = list(branch.events)
        run = next(iter([*self.prefix, *opening]), {})
        for number, path in enumerate(self._asides(steps), 1):
            before = [outputs for given, outputs in hosts if given < path[0].after][-1]
            link = f"{self.branch}@e{_spawner(path[0], before)}"
            aside = _Branch(aside_name(self.branch, number), ())
            aside.add({"kind": "run", "task": run["task"], "spawned_by": link} | _run_of(path[0]))
            for exchange in path:
                aside.add(*_as_given(exchange.inputs))
                aside.add_reply(exchange)
            events += aside.events
        length = steps[-1].step - (steps[-1].reply is None) if steps else 0
        notes = (note for note in self._notes if int(note["target"].rpartition("@")[2]) <= length)
        return [*events, *(note | {"branch": self.branch} for note in notes)]

    def _opened(self, opening: Json, steps: Sequence[Exchange]) -> Json:
        if opening["kind"] != "run":
            return opening
        found = _run_of(steps[0]) if steps else {}
        meta = found.get("meta", {}) | {deltas.META: self.about} | opening.get("meta", {})
        return found | opening | {"meta": meta}

    def _new(self, inputs: Sequence[Json]) -> Iterator[Json]:
        """The inputs of the first live request that the prefix does not hold."""
        known = [_slot(each) for each in (*self.known, *self.lacking)]
        for each in inputs:
            if _slot(each) in known:
                known.remove(_slot(each))
            else:
                yield each

    def _asides(self, steps: Sequence[Exchange]) -> list[list[Exchange]]:
        """The other exchanges as paths, in the order in which they began."""
        taken = set(steps)
        others = [e for e in self.exchanges if e.reply is not None and e not in taken]
        children: dict[Exchange | None, list[Exchange]] = defaultdict(list)
        lengths: dict[Exchange, int] = {}
        for each in reversed(others):
            lengths[each] = 1 + max(map(lengths.__getitem__, children[each]), default=0)
            children[each.parent].append(each)
        paths = []
        for each in others:
            if each not in taken:
                paths.append(path := [each])
                while following := children[path[-1]]:
                    path.append(max(following, key=lengths.__getitem__))
                taken.update(path)
        return paths

    def _tell(self, method: str, *arguments: Any) -> None:
        if self.journal:
            self.journal(method, arguments)


class _Branch:
    def __init__(self, name: str, prefix: Sequence[Json]) -> None:
        self._name, self._writer, self.depth = name, deltas.Writer(), len(prefix)
        self.events: list[Json] = []
        for each in prefix:
            self._writer.see(each)

    def add(self, *events: Json) -> None:
        for each in events:
            self.events.append(each | {"branch": self._name})
            self._writer.see(each)
            self.depth += 1

    def add_reply(self, exchange: Exchange) -> None:
        assert exchange.request is not None
        assert exchange.reply is not None
        self.add(*exchange.outputs)
        action, parent = self.events[-len(exchange.outputs)], exchange.parent
        earlier = parent.request if parent and parent.api == exchange.api else None
        stored = {
            "api": exchange.api,
            "number": exchange.number,
            "parent": parent and parent.number,
            "after": exchange.after,
            "waited": round(exchange.waited, 1),
            "request": self._writer.request(exchange.request, earlier, WIRES[exchange.api].ITEMS),
            "reply": self._writer.reply(exchange.reply),
            "steering": self._writer.reply({"items": list(map(list, exchange.steering))})
            if exchange.steering
            else None,
            "asked_for": exchange.asked_for,
        }
        action["meta"] = action.get("meta", {}) | {deltas.META: present(stored)}


def _run_of(exchange: Exchange) -> Json:
    request = {k: v for k, v in (exchange.request or {}).items() if k not in _OF_ONE_REQUEST}
    return present(_READ_RUN[exchange.api](request))


def _prompt_text(exchange: Exchange) -> str:
    return "\n".join(map(text_of, exchange.inputs))


def _slot(event: Json) -> tuple[str, str | None]:
    """An imported log may call an observation what a request calls a user's message."""
    is_named = event["kind"] in ("call", "observation") and "call_id" in event
    kind = "message" if event["kind"] == "observation" and not is_named else event["kind"]
    return kind, event["call_id"] if is_named else None


def _copied(event: Json) -> Json:
    return {key: value for key, value in event.items() if key not in ("id", "parent", "step")}


def _as_given(inputs: Iterator[Json] | Sequence[Json]) -> Iterator[Json]:
    """An assistant's turn that the harness wrote, such as a greeting, is marked as no reply."""
    for each in inputs:
        mark = {"meta": each.get("meta", {}) | {deltas.META: {"given": True}}}
        yield each | mark if each["kind"] == "action" else each


def _spawner(first: Exchange, outputs: list[tuple[int, Json]]) -> int:
    """The depth of the call whose arguments a conversation's prompt repeats most, or the action."""
    prompt = _prompt_text(first)

    def repeated(call: Json) -> int:
        values = mapping(embedded_json(call["args"])).values()
        return sum(len(value) for value in values if isinstance(value, str) and value in prompt)

    calls = outputs[1:] if first.parent is None else []
    return max(calls, key=lambda each: repeated(each[1]), default=outputs[0])[0]
