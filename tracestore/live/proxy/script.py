"""What the log says that an agent will ask, and what it is to be told, up to one event."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import TYPE_CHECKING

from tracestore.errors import BadReferenceError, InputError
from tracestore.live.proxy import deltas
from tracestore.live.proxy.exchanges import Exchange, Insertion
from tracestore.live.proxy.steering import Steering, steered
from tracestore.messages.fields import as_text, mapping
from tracestore.messages.wire import WIRES
from tracestore.schema.kinds import Json, takeover_of
from tracestore.schema.references import ASIDE, aside_name

if TYPE_CHECKING:
    from tracestore.live.store import Store

_INPUTS = ("message", "observation", "compaction")


@dataclass
class Script:
    ref: str
    prefix: list[Json]
    served: list[Exchange] = field(default_factory=list)
    """The exchanges before the fork, of all conversations, in the order of their replies."""
    later: list[Exchange] = field(default_factory=list)
    """Those after it. Their requests may come early, and are then no surprise."""
    last: Exchange | None = None
    """The main conversation's last step before the fork."""
    upcoming: Exchange | None = None
    """Its next, if the prefix holds all that led to it."""
    known: list[Json] = field(default_factory=list)
    """The inputs after the last step that the prefix holds."""
    lacking: list[Json] = field(default_factory=list)
    """The last step's calls, or the rest of the prompt, where the prefix stops short of them."""
    steerings: list[Steering] = field(default_factory=list)
    is_whole: bool = False
    """Whether the prefix ends where its branch does, so that the agent may end by itself."""

    @property
    def folders(self) -> list[str]:
        """Where the run had its workspace and its home, as far as the log says."""
        meta = self.prefix[0].get("meta", {})
        folders = _own(self.prefix[0]).get("folders") or [meta.get("cwd")]
        return [each for each in folders if isinstance(each, str)]

    @property
    def pending(self) -> list[Json]:
        """The last step's calls that have no result in the prefix."""
        answered = {each.get("call_id") for each in self.known}
        calls = self.last.outputs[1:] if self.last else []
        unanswered = [call for call in calls if call["call_id"] not in answered]
        return [c for c in unanswered if c.get("by", "model") == "model" or not self.known]

    def check_continuable(self) -> None:
        if self.is_whole and self.last and not (self.known or self.pending):
            raise InputError(
                f"{self.ref} is a final answer, after which the agent asks nothing more. "
                f"Continue from an earlier step, such as @{self.last.step - 1}."
            )

    def halt_early(self) -> None:
        """For a replay: keeps back the calls that the prefix has not made."""
        if self.last is None or self.upcoming or self.is_whole:
            return
        if self.known:
            for call in self.pending:
                _edit(self.last, call["call_id"], None)
        else:
            self.upcoming, self.last = self.last, self.last.parent
            self.later = [each for each in self.served if each.number >= self.upcoming.after]
            self.served = [each for each in self.served if each not in self.later]


def read_script(store: "Store", ref: str) -> Script:
    """Raises `InputError` if no agent could be taken back to this event."""
    script = Script(ref, prefix := store.log(ref))
    cut = len(prefix)
    while _only_steers(prefix[:cut]):
        cut = [each["branch"] for each in prefix].index(prefix[cut - 1]["branch"])
    path = store.log(prefix[cut - 1]["branch"])
    _check(ref, prefix)
    main = list(_parse(path))
    before = [exchange for depth, exchange in main if depth < cut]
    script.last = last = before[-1] if before else None
    following = next((each for each in main if each[0] >= cut), None)
    start = main[len(before) - 1][0] + 1 if last else 1
    script.known = _inputs(path[start:cut], last)
    beyond = path[cut : following[0] if following else None]
    beyond = [each for each in beyond if each["kind"] in (*_INPUTS, "action", "call", "patch")]
    script.is_whole = cut == len(path) and "@c" not in ref and path[-1]["kind"] != "patch"
    if last is None:
        script.lacking = beyond
    else:
        script.lacking = [each for each in last.outputs[1:] if each in beyond]
    if following and not (last and beyond):
        script.upcoming = following[1]
    try:
        everything = _with_asides(store, path, [exchange for _, exchange in main])
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"the requests of {ref} are erased, damaged or were exported in part, "
            "so it cannot be replayed."
        ) from None
    _patch(path[:cut], main)
    if script.upcoming:
        end = script.upcoming.after
        script.later = [each for each in everything if each.number >= end]
    elif script.is_whole and everything:
        end = everything[-1].number + 1
    else:
        end = last.number + 1 if last else 0
    script.served = [each for each in everything if each.number < end]
    for each in prefix:
        if each["kind"] == "steering":
            follows = [exchange for exchange in before if exchange.step <= each["step"]]
            script.steerings.append(Steering(each, follows[-1] if follows else None))
    return script


def exact_request(store: "Store", ref: str) -> Json:
    """The request to which an action was the reply, as its model got it.

    Of a takeover it is the agent's request, with the name of the model that answered.
    """
    path = store.log(ref)
    actions = [exchange for _, exchange in _parse(path)]
    if not actions or "request" not in _own(actions[-1].outputs[0]):
        raise InputError(f"the last step of {ref} was not recorded by `tracestore run`.")
    script = read_script(store, actions[-1].outputs[0]["id"])
    assert script.last
    assert script.last.request
    action = script.last.outputs[0]
    request = steered(WIRES[script.last.api], script.last.request, script.last.steering)
    return (
        request | {"model": action["model"]}
        if takeover_of(action) and "model" in action
        else request
    )


def _only_steers(prefix: Sequence[Json]) -> bool:
    """Whether the last branch has added nothing that the agent would see."""
    own = [each["kind"] for each in prefix if each["branch"] == prefix[-1]["branch"]]
    return set(own) <= {"continuation", "steering"}


def _check(ref: str, prefix: Sequence[Json]) -> None:
    if "spawned_by" in prefix[0]:
        raise InputError(f"{ref} is a linked run. Name an event of the run that started it.")
    if erased := next((each for each in prefix if "erased" in each), None):
        raise InputError(f"event {erased['id'][:12]} was erased, so {ref} cannot be replayed.")
    if any(each["kind"] == "replacement" for each in prefix):
        raise InputError(f"{ref} replaces a workflow, which only a workflow study can run.")
    recorded = {each["branch"] for each in prefix if _own(each)}
    for each in prefix:
        if each["kind"] == "compaction" and each["branch"] not in recorded:
            raise lacks_calls(ref, f"the summary after step {each['step']}")


def lacks_calls(ref: str, which: str) -> InputError:
    return InputError(
        f"{ref} was imported from a log that lacks some of the agent's model calls, such as "
        f"{which}. Record the agent with `tracestore run`."
    )


def _own(event: Json) -> Json:
    return mapping(event.get("meta", {}).get(deltas.META))


def _is_reply(event: Json) -> bool:
    return bool(event["kind"] == "action" and not _own(event).get("given"))


def _inputs(events: Sequence[Json], parent: Exchange | None) -> list[Json]:
    calls = parent.outputs if parent else ()
    return [e for e in events if e["kind"] in (*_INPUTS, "action", "call") and e not in calls]


def _parse(path: Sequence[Json]) -> Iterator[tuple[int, Exchange]]:
    """A path's steps, each with its action's depth."""
    parent, start = None, 0
    for depth, event in enumerate(path):
        if _is_reply(event):
            parent = Exchange(parent, _inputs(path[start:depth], parent), outputs=[event])
            start = depth + 1
            yield depth, parent
        elif parent and event["kind"] == "call" and event["step"] == parent.outputs[0]["step"]:
            parent.outputs.append(event)


def _with_asides(store: "Store", path: Sequence[Json], main: list[Exchange]) -> list[Exchange]:
    """The exchanges of all conversations, numbered and with their requests."""
    readers = dict.fromkeys(main, deltas.Reader(path))
    imported = [each for each in main if not _own(each.outputs[0])]
    kept = list(_number_imported(store, imported))
    end = None
    for branch, _ in groupby(each["branch"] for each in reversed(path)):
        own = [e for e in main if e.outputs[0]["branch"] == branch and e not in imported]
        for aside in _asides(store, branch):
            exchanges = [exchange for _, exchange in _parse(aside)]
            readers |= dict.fromkeys(exchanges, deltas.Reader(aside))
            own += exchanges
        for each in own:
            each.number = _own(each.outputs[0])["number"]
        # A continuation's numbers start where its fork was.
        own = [each for each in own if end is None or each.number < end]
        kept += own
        if own:
            end = min(each.number for each in own)
        elif end is None and branch != path[0]["branch"]:
            end = _own(main[-1].outputs[0]).get("number", -1) + 1 if main else 0
    kept.sort(key=lambda each: each.number)
    by_number = {each.number: each for each in kept}
    for each in kept:
        if stored := _own(each.outputs[0]):
            _restore(each, stored, by_number, readers[each])
    return kept


def _asides(store: "Store", branch: str) -> Iterator[list[Json]]:
    for number in count(1):
        try:
            yield store.log(aside_name(branch, number))
        except BadReferenceError:
            return


def _restore(
    exchange: Exchange, stored: Json, by_number: dict[int, Exchange], reader: deltas.Reader
) -> None:
    parent = exchange.parent = by_number[stored["parent"]] if "parent" in stored else None
    exchange.api, exchange.after, exchange.waited = stored["api"], stored["after"], stored["waited"]
    earlier = parent.request if parent and parent.api == exchange.api else None
    exchange.request = reader.request(stored["request"], earlier, WIRES[exchange.api].ITEMS)
    exchange.reply, exchange.asked_for = reader.reply(stored["reply"]), stored.get("asked_for")
    if "steering" in stored:
        exchange.steering = [Insertion(*each) for each in reader.reply(stored["steering"])["items"]]
    is_new = any(each["kind"] == "compaction" for each in exchange.inputs)
    exchange.opening = parent.opening if parent and not is_new else exchange.number


def _number_imported(store: "Store", steps: Sequence[Exchange]) -> Iterator[Exchange]:
    """A log gives no order among conversations, so a sub-agent is put after the call for it."""
    rows = store.tree(steps[0].outputs[0]["branch"]).to_pylist() if steps else []
    spawned = [row for row in rows if row["spawned_by"] and ASIDE not in row["branch"]]

    def walk(exchanges: Sequence[Exchange]) -> Iterator[Exchange]:
        for each in exchanges:
            yield each
            ids = {event["id"] for event in each.outputs}
            for row in spawned:
                if row["spawned_by"] in ids:
                    yield from walk([found for _, found in _parse(store.log(row["branch"]))])

    for number, exchange in enumerate(walk(steps)):
        exchange.number = exchange.after = number
        exchange.opening = exchange.parent.opening if exchange.parent else number
        yield exchange


def _patch(prefix: Sequence[Json], main: Sequence[tuple[int, Exchange]]) -> None:
    for depth, event in enumerate(prefix):
        if event["kind"] == "patch":
            exchange = [each for start, each in main if start < depth][-1]
            _edit(exchange, event["call_id"], event["args"])


def _edit(exchange: Exchange, call_id: str, args: str | Json | None) -> None:
    """Gives a call other arguments, or with None takes it out of the reply."""
    action, *calls = exchange.outputs
    call = next(each for each in calls if each["call_id"] == call_id)
    if args is None:
        calls.remove(call)
    else:
        calls[calls.index(call)] = call | {"args": args}
    if args is not None and call.get("by") == "text":
        old, new = (json.dumps(_command(each))[1:-1] for each in (call["args"], args))
        before, found, after = json.dumps(action.get("content")).rpartition(old)
        if not found:
            raise InputError(f"the reply does not spell out call {call_id!r}, so none can edit it.")
        action = action | {"content": json.loads(before + new + after)}
    exchange.outputs = [action, *calls]
    if exchange.reply is not None:
        WIRES[exchange.api].edit_call(exchange.reply, call_id, args)


def _command(args: str | Json) -> str:
    return as_text(next(iter(args.values())) if isinstance(args, dict) and len(args) == 1 else args)
