"""Opens a continuation after an event, with the change that it is to test."""

import secrets
from typing import Any

from tracestore.errors import InputError, warn
from tracestore.log.append import Placer
from tracestore.log.branch_state import storable
from tracestore.log.eventlog import EventLog
from tracestore.log.reader import Reader
from tracestore.log.resolve import resolve
from tracestore.log.rows import Row
from tracestore.messages.delivery import checked_delivery, delivery_meta, last_result
from tracestore.schema.drafts import draft
from tracestore.schema.kinds import Json
from tracestore.schema.references import MAX_NAME, as_name, parse_place
from tracestore.schema.rules import PendingCall


def fork(
    log: EventLog,
    ref: str,
    *,
    arm: str | None,
    steer: str | list[Any] | None,
    patch: Any,
    replace: str | None,
    draw: int | None,
    name: str | None,
    deliver: str | None = None,
) -> str:
    if sum(change is not None for change in (steer, patch, replace)) > 1:
        raise InputError("give only one of steer, patch and replace.")
    if deliver is not None and steer is None:
        raise InputError("there is no advice to deliver. Give a message to steer with.")
    delivery = checked_delivery("user" if deliver is None else deliver)
    if arm == "":
        raise InputError("the arm's name is empty. Name the condition under test.")
    with log.writer(create=False) as writer:
        point = writer.on_path(resolve(writer, ref))
        if name is not None and writer.branch(name):
            raise InputError(f"the name {name!r} is taken. Choose another, or give none.")
        name = _unique_name(writer, point, arm) if name is None else name
        draw = _next_draw(writer, point, arm) if draw is None else draw
        events: list[Json] = [{"kind": "continuation", "from": point.id.hex(), "draw": draw}]
        if arm is not None:
            events[0]["arm"] = arm
        if steer is not None:
            has_result = delivery == "result" and last_result(writer.log(point)) is not None
            meta = delivery_meta(delivery, has_result)
            events.append({"kind": "steering", "content": steer} | ({"meta": meta} if meta else {}))
        elif patch is not None or replace is not None:
            events.append(_edit(writer, ref, point, patch, replace))
        placer = Placer(writer)
        for event in events:
            placer.place(draft({"branch": name, **event}))
    if writer.branches[name].state.hidden:
        warn(f"{ref} is on a retracted branch, so {name} is hidden until that is undone.")
    return name


def _next_draw(reader: Reader, fork: Row, arm: str | None) -> int:
    same_arm, labels = ("arm IS NULL", []) if arm is None else ("arm = ?", [storable(arm)])
    query = f"SELECT max(draw) FROM branch_state WHERE fork = ? AND {same_arm}"
    (last,) = reader.transaction.one(query, fork.position, *labels)
    return 0 if last is None else int(last) + 1


def _unique_name(reader: Reader, fork: Row, arm: str | None) -> str:
    """A name with a random end, so that forks made in two stores stay apart in a merge."""
    run = reader.branch_at(reader.branch_at(fork.branch).state.run).name
    stem = as_name(f"{run}/{fork.step}-{arm or 'fork'}")[: MAX_NAME - 7]
    while reader.branch(name := f"{stem}-{secrets.token_hex(3)}"):
        pass
    return name


def _edit(reader: Reader, reference: str, fork: Row, patch: Any, replace: str | None) -> Json:
    """A patch or a replacement of the call that the reference names."""
    call = _named_call(reader, reference, fork)
    if replace is not None:
        return {"kind": "replacement", "workflow": replace, "call_id": call and call.call_id}
    if call is None:
        raise InputError(f"no call is pending at {reference}. Fork at BRANCH@cN to patch call N.")
    return {"kind": "patch", "call_id": call.call_id, "args": patch}


def _named_call(reader: Reader, reference: str, fork: Row) -> PendingCall | None:
    pending, place = reader.progress_at(fork).pending, parse_place(reference)
    number = place.number if place and place.unit == "c" else fork.call
    call = next((each for each in pending if each.number == number), next(iter(pending), None))
    if call and call is not next(each for each in pending if each.call_id == call.call_id):
        raise InputError(
            f"an older pending call also has the ID {call.call_id!r}, and an edit would go to "
            "that one. Fork after it is answered."
        )
    return call
