"""A prefix as the turns that a model sees, before any vendor's spelling."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tracestore.errors import InputError
from tracestore.messages.delivery import appended, is_in_result, last_result
from tracestore.messages.fields import as_text, objects
from tracestore.messages.parts import plain_text
from tracestore.schema.kinds import Json
from tracestore.schema.rules import Progress
from tracestore.schema.turns import CANCELLED

ERASED = "[erased]"
LOST = "No result was recorded for this call."
SYSTEM_ROLES = ("system", "developer")

_NOT_IN_ID = re.compile(r"[^a-zA-Z0-9_-]")


@dataclass(slots=True, eq=False)
class Call:
    """A call with its patches applied."""

    event: Json
    id: str
    tool: str
    args: str | Json
    by: str
    hidden: bool = False
    """Whether a compaction has taken it out of the model's sight."""

    def text(self) -> str:
        return as_text(self.args)

    def object(self) -> Json:
        """The arguments for formats that take no text. Other text goes under `input`."""
        if not isinstance(self.args, str):
            return self.args
        try:
            parsed = json.loads(self.args.strip() or "{}", parse_constant=int)  # Refuses NaN.
        except (ValueError, RecursionError):
            parsed = None
        return parsed if isinstance(parsed, dict) else {"input": self.args}


@dataclass(slots=True)
class Turn:
    """One message. An assistant's has its `calls`, and a tool's the `call` it answers, if any."""

    role: str
    content: Any
    event: Json
    calls: Sequence[Call] = ()
    call: Call | None = None

    @property
    def call_id(self) -> str:
        return self.call.id if self.call else self.event["call_id"]


@dataclass(slots=True)
class Conversation:
    run: Json
    exact: bool
    """Whether the run was imported from the format asked for, and is to come back as it was."""
    repair: bool
    turns: list[Turn] = field(default_factory=list)
    gaps: list[tuple[str, Json]] = field(default_factory=list)
    """Events that are `erased`, calls that are `lost` or `pending`, results that are `orphaned`."""

    def make_ids_unique(self, longest: int, keep: str | None = None) -> None:
        """Rename the calls whose IDs an API would refuse, but not those of replies in `keep`."""
        names = CallNames(longest)
        for turn in self.turns:
            if turn.calls and keep and kept(turn.event, keep) is not None:
                names.taken.update((call.id, 1) for call in turn.calls)
            else:
                for call in turn.calls:
                    call.id = names.free(_NOT_IN_ID.sub("_", call.id))


class CallNames:
    """Gives out call IDs, each once."""

    def __init__(self, longest: int) -> None:
        self.longest = longest
        self.taken: dict[str, int] = {}

    def free(self, wanted: str) -> str:
        name = stem = wanted[: self.longest] or "call"
        while name in self.taken:
            self.taken[stem] += 1
            suffix = f"_{self.taken[stem]}"
            name = stem[: self.longest - len(suffix)] + suffix
        self.taken[name] = 1
        return name


def kept(event: Json, format: str) -> Json | None:
    """What an importer kept in `meta` for a replay in this format."""
    fields = event["meta"].get(format) if "meta" in event else None
    return fields if isinstance(fields, dict) else None


def added_tools(event: Json) -> list[Json] | None:
    """The tools of a Responses item that defines some and says nothing, out of their namespaces."""
    item = kept(event, "responses")
    if not item or item.get("type") != "additional_tools":
        return None
    return [
        tool for each in objects(item.get("tools")) for tool in objects(each.get("tools")) or [each]
    ]


def converse(events: Sequence[Json], format: str, repair: bool, full: bool) -> Conversation:
    """Walk a prefix once."""
    run = events[0] if events and events[0]["kind"] == "run" else {}
    exact = not repair and kept(run, format) is not None
    walk = _Walk(Conversation(run, exact, repair), format, full)
    for event in events:
        if "meta" in event and format != "responses" and (tools := added_tools(event)) is not None:
            run = walk.result.run = run | {"tools": [*run.get("tools", []), *tools]}
        elif step := _STEPS.get(event["kind"]):
            step(walk, _marked(event, walk.result) if "erased" in event else event)
    if walk.pending:
        walk.close("pending")
    return walk.result


def _marked(event: Json, conversation: Conversation) -> Json:
    conversation.gaps.append(("erased", event))
    if "body" not in event["erased"]:
        return event
    return {"content": ERASED, "args": {"erased": True}, **event}


class _Walk:
    __slots__ = (
        *("calls", "format", "full", "pending", "progress"),
        *("reply", "result", "slot", "turns"),
    )

    def __init__(self, result: Conversation, format: str, full: bool) -> None:
        self.result, self.turns, self.format, self.full = result, result.turns, format, full
        self.progress = Progress()
        self.pending: dict[int, Call] = {}
        """By the numbers that `progress` gives them."""
        self.reply: Turn | None = None
        self.calls: list[Call] = []
        # Where the reply's next result goes: APIs allow nothing between a call and its result.
        self.slot = 0

    def message(self, event: Json) -> None:
        self.turns.append(Turn(event.get("role", "user"), event["content"], event))
        if self.result.exact and event["kind"] != "steering":
            self.slot = len(self.turns)

    def steering(self, event: Json) -> None:
        place = last_result([turn.event for turn in self.turns]) if is_in_result(event) else None
        if place is None:
            self.message(event)
            return
        turn, part_type = self.turns[place], "input_text" if self.format == "responses" else "text"
        turn.content = appended(turn.content, plain_text(event["content"]), part_type)
        turn.event = turn.event | {"content": turn.content}

    def action(self, event: Json) -> None:
        if self.pending:
            self.close("lost")
        self.progress.advance("action", event)
        self._open_reply(event)

    def _open_reply(self, event: Json) -> None:
        self.calls = []
        content = event.get("content") or event.get("workflow")
        self.reply = Turn("assistant", content, event, self.calls)
        self.turns.append(self.reply)
        self.slot = len(self.turns)

    def call(self, event: Json) -> None:
        call = Call(event, event["call_id"], event["tool"], event["args"], event.get("by", "model"))
        self.pending[self.progress.advance("call", event)] = call
        if call.by == "model":
            if self.reply is None:
                self._open_reply({"kind": "action"})
            elif "workflow" in self.reply.event:
                self.reply.content = self.reply.event.get("content") or None
            self.calls.append(call)

    def observation(self, event: Json) -> None:
        call = self.pending.pop(self.progress.advance("observation", event), None)
        if event.get("call_id") is None:
            self.message(event)
        elif call:
            self._answer(call, event)
        elif self.result.repair:
            self.turns.append(Turn("user", event["content"], event))
        else:
            self.result.gaps.append(("orphaned", event))
            self.turns.append(Turn("tool", event["content"], event))
            if self.result.exact:
                self.slot = len(self.turns)

    def patch(self, event: Json) -> None:
        if call := self._edited(event):
            call.args = event["args"]

    def replacement(self, event: Json) -> None:
        cancelled = self._edited(event)
        self.pending = {each.number: self.pending[each.number] for each in self.progress.pending}
        if cancelled:
            self._answer(cancelled, {"kind": "observation", "content": CANCELLED, "error": True})

    def compaction(self, event: Json) -> None:
        if not self.full:
            del self.turns[leading_system(self.turns) :]
            shown = [*(turn.event for turn in self.turns), event]
            self.result.gaps = [("erased", each) for each in shown if each.get("erased")]
            self.reply = None
            for call in self.pending.values():
                call.hidden = True
        self.turns.append(Turn("user", event["content"], event))

    def close(self, state: str) -> None:
        for call in self.pending.values():
            if call.by != "model" or call.hidden:
                continue
            if self.result.repair:
                self._answer(call, {"kind": "observation", "content": LOST, "error": True})
            else:
                self.result.gaps.append((state, call.event))
        self.pending = {}

    def _edited(self, event: Json) -> Call | None:
        try:
            return self.pending.get(self.progress.advance(event["kind"], event))
        except InputError:  # The store refuses such an edit, but these events may not be stored.
            return None

    def _answer(self, call: Call, event: Json) -> None:
        if call.by == "model" and not call.hidden:
            self.turns.insert(self.slot, Turn("tool", event["content"], event, (), call))
            self.slot += 1
        elif call.by != "workflow":
            self.turns.append(Turn("user", event["content"], event))


def leading_system(turns: Sequence[Turn]) -> int:
    """How many system messages open the conversation."""
    return next((n for n, turn in enumerate(turns) if turn.role not in SYSTEM_ROLES), len(turns))


_STEPS = {
    "message": _Walk.message,
    "steering": _Walk.steering,
    "action": _Walk.action,
    "call": _Walk.call,
    "observation": _Walk.observation,
    "patch": _Walk.patch,
    "replacement": _Walk.replacement,
    "compaction": _Walk.compaction,
}
